#include "wick/tensor/trace.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <chrono>
#include <cstdlib>
#include <mutex>

#include "wick/tensor/io/descriptor.h"

namespace wick::trace {
namespace {

constexpr size_t most_unwritten_bytes = size_t{4} << 20;
constexpr std::string_view ending = "}\n]\n";

/// The clock is the machine's, so the processes on it line up.
double microseconds() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

std::string as_json(std::string_view text) {
  std::string escaped;
  for (const unsigned char c : text)
    escaped +=
        c < ' ' || c == '"' || c == '\\' ? fmt::format("\\u{:04x}", c) : std::string(1, static_cast<char>(c));
  return '"' + escaped + '"';
}

/// Each of `events` starts with a comma. The file is a JSON array before and after. Returns what went wrong.
std::string append(const std::string& path, std::string events) {
  const io::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.is_open() || flock(file.get(), LOCK_EX) != 0) return io::system_reason();
  off_t place = lseek(file.get(), 0, SEEK_END);
  if (place == 0) {
    events.front() = '[';
  } else {
    std::string tail(ending.size(), ' ');
    if (pread(file.get(), tail.data(), tail.size(), place - std::ssize(tail)) < 0 || tail != ending)
      return "it holds something else, so name another file";
    place -= std::ssize(ending) - 1;
  }
  events += ending.substr(1);
  return pwrite(file.get(), events.data(), events.size(), place) == std::ssize(events) ? ""
                                                                                       : io::system_reason();
}

struct Recorder {
  /// Null without a trace. It is never destroyed, as other threads may outlive main().
  static Recorder* get() {
    static Recorder* const recorder = []() -> Recorder* {
      const char* path = std::getenv("WICK_TRACE");
      if (path == nullptr || *path == 0) return nullptr;
      std::atexit(flush);
      return new Recorder{.path = path};
    }();
    return recorder;
  }

  /// A trace is not worth a failed run, so this only warns.
  void write() {
    if (events.empty()) return;
    if (const std::string problem = append(path, std::move(events)); !problem.empty())
      std::fputs(fmt::format("wick: the trace was not written to {}: {}\n", path, problem).c_str(), stderr);
    events.clear();
  }

  std::string path;
  std::mutex mutex{};
  std::string events{};
};

}  // namespace

Span::Span(std::string_view name) {
  if (Recorder::get() == nullptr) return;
  name_ = name;
  start_ = microseconds();
}

Span::~Span() {
  if (name_.empty()) return;
  const double duration = microseconds() - start_;
  Recorder& recorder = *Recorder::get();
  const std::lock_guard lock(recorder.mutex);
  recorder.events +=
      ",\n" + fmt::format(R"({{"name":{},"ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{}}})",
                          as_json(name_), start_, duration, getpid(), gettid());
  if (recorder.events.size() > most_unwritten_bytes) recorder.write();
}

void flush() {
  if (Recorder* recorder = Recorder::get()) {
    const std::lock_guard lock(recorder->mutex);
    recorder->write();
  }
}

}  // namespace wick::trace
