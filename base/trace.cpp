#include "wick/base/trace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "wick/base/descriptor.h"
#include "wick/base/scope.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"

namespace wick::trace {
namespace {

constexpr size_t most_unwritten_bytes = size_t{4} << 20;
constexpr std::string_view ending = "}\n]\n";

/// The clock is the machine's, so the processes on it line up.
double microseconds() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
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

struct Writer {
  /// It is never destroyed, as other threads may outlive main().
  static Writer& get() {
    static Writer* const writer = [] {
      const std::string path = io::environment("WICK_TRACE");
      if (path.empty()) return new Writer;
      std::atexit(flush);
      return new Writer{.paths = {path}, .is_on = true};
    }();
    return *writer;
  }

  /// A trace is not worth a failed run, so this only warns.
  void write() {
    if (events.empty()) return;
    for (const std::string& path : paths) {
      if (const std::string problem = append(path, events); !problem.empty())
        std::fputs(fmt::format("wick: the trace was not written to {}: {}\n", path, problem).c_str(), stderr);
    }
    events.clear();
  }

  std::vector<std::string> paths{};
  /// Whether there are paths, for a span to read without the mutex.
  std::atomic<bool> is_on = false;
  std::mutex mutex{};
  std::string events{};
};

thread_local Span* innermost = nullptr;
thread_local Totals* tallied = nullptr;

}  // namespace

bool is_on() { return Writer::get().is_on.load(std::memory_order_relaxed); }

void Span::describe(std::string detail) {
  if (innermost != nullptr) innermost->detail_ = std::move(detail);
}

Span::Span(std::string_view name, std::string_view layer) {
  if (!is_on() || name.empty()) return;
  const double asked = microseconds();
  name_ = name;
  outer_ = std::exchange(innermost, this);
  is_in_backward_ = outer_ != nullptr && (outer_->is_in_backward_ || outer_->name_ == "backward");
  layer_ = layer.empty() ? Scope::current_path() : std::string(layer);
  if (layer_.empty() && outer_ != nullptr) layer_ = outer_->layer_;
  start_ = microseconds();
  overhead_ = start_ - asked;
}

Span::~Span() {
  if (name_.empty()) return;
  const double duration = microseconds() - start_;
  // The steps of two runs that take turns need not end in the reverse of the order in which they began.
  Span** link = &innermost;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
  if (outer_ != nullptr) outer_->inner_microseconds_ += duration;
  if (tallied != nullptr) {
    Total& total = (*tallied)[{name_, detail_, layer_, is_in_backward_}];
    ++total.calls;
    total.microseconds += duration - inner_microseconds_;
  }

  const std::string arguments = detail_.empty() && layer_.empty()
                                    ? ""
                                    : fmt::format(R"(,"args":{{"detail":{},"layer":{}}})",
                                                  io::json_string(detail_), io::json_string(layer_));
  Writer& writer = Writer::get();
  const std::lock_guard lock(writer.mutex);
  writer.events +=
      ",\n" + fmt::format(R"({{"name":{},"ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{}{})",
                          io::json_string(name_), start_, duration, getpid(), gettid(), arguments);
  // The span around this one pays for tracing it, so a reader may take that off.
  writer.events += fmt::format(R"(,"overhead":{:.3f}}})", overhead_ + microseconds() - start_ - duration);
  if (writer.events.size() > most_unwritten_bytes) writer.write();
}

Recording::Recording(std::string path) : path_(std::move(path)) {
  Writer& writer = Writer::get();
  const std::lock_guard lock(writer.mutex);
  writer.write();
  writer.paths.push_back(path_);
  writer.is_on = true;
}

Recording::~Recording() {
  Writer& writer = Writer::get();
  const std::lock_guard lock(writer.mutex);
  writer.write();
  writer.paths.erase(std::ranges::find(writer.paths, path_));
  writer.is_on = !writer.paths.empty();
}

Tally::Tally(Totals& totals) : totals_(&totals) { tallied = totals_; }

Tally::~Tally() {
  if (tallied == totals_) tallied = nullptr;
}

void flush() {
  Writer& writer = Writer::get();
  const std::lock_guard lock(writer.mutex);
  writer.write();
}

}  // namespace wick::trace
