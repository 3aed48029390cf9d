#include "wick/fetch/download.h"

#include <algorithm>
#include <iostream>
#include <optional>

#include "wick/base/atomic_file.h"
#include "wick/base/check.h"
#include "wick/base/checksum.h"
#include "wick/base/deadline.h"
#include "wick/base/file_lock.h"
#include "wick/base/progress_bar.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"
#include "wick/fetch/retries.h"

namespace wick::io {
namespace {

namespace fs = std::filesystem;

struct Mirror {
  std::string url;
  Retries retries;
  /// The most bytes that a try here has ended with.
  int64_t furthest = 0;
};

/// The bytes of a file that have come so far, from any mirror. No other process sees them, because some
/// cluster file systems grant a lock to all who ask.
class Transfer {
 public:
  Transfer(const std::string& op, const Download& request, const std::string& name)
      : op_(op), request_(request), name_(name) {
    start_again();
  }

  /// Makes one try. If it returns true, the file is in its place.
  bool go_on_at(Mirror& mirror) {
    const int64_t before = held_;
    HttpReply reply = receive(mirror);
    if (reply.outcome == HttpOutcome::ok) reply = verify();
    if (reply.outcome == HttpOutcome::ok) {
      file_->commit();
      return true;
    }
    if (reply.outcome == HttpOutcome::wrong_file) start_again();
    // A server that ignores Range and cuts at the same place each time gets nowhere.
    mirror.retries.record(reply, /*has_advanced=*/held_ > std::max(before, mirror.furthest));
    mirror.furthest = std::max(mirror.furthest, held_);
    return false;
  }

 private:
  void start_again() {
    file_.emplace(op_, request_.path);
    held_ = 0;
    is_html_ = false;
  }

  HttpReply receive(const Mirror& mirror) {
    const std::optional<int> columns = terminal_columns(STDERR_FILENO);
    ProgressBar progress(std::cerr, columns, /*first_line=*/0, /*interval=*/10);
    // On a terminal, a long name would push the figures off the line.
    const std::string label =
        columns ? fmt::format("{:.28}", printable(name_)) : "downloading " + printable(name_);
    const auto start = std::chrono::steady_clock::now();
    int64_t received = 0;
    HttpReply reply = http_get(
        {.url = mirror.url, .token = request_.token, .timeout = mirror.retries.timeout(), .from = held_},
        [&](std::string_view piece, int64_t offset, int64_t total) {
          if (offset < held_) start_again();
          if (offset == 0) is_html_ = trimmed(piece).starts_with('<');
          file_->write(piece.data(), std::ssize(piece));
          held_ += std::ssize(piece);
          received += std::ssize(piece);
          const double seconds = Seconds(std::chrono::steady_clock::now() - start).count();
          progress.update(label + ": " + describe_progress(held_, total, received, seconds), held_, total,
                          seconds);
        });
    progress.flush();
    return reply;
  }

  HttpReply verify() const {
    const std::string found = checksum_of(op_, file_->written(), request_.checksum).value_or("");
    if (found == request_.checksum) return {};
    return {.outcome = HttpOutcome::wrong_file,
            .problem = is_html_ ? "it sent an HTML page in place of the file"
                                : fmt::format("its {} bytes have the checksum {}, but must have {}", held_,
                                              found, request_.checksum)};
  }

  const std::string& op_;
  const Download& request_;
  const std::string& name_;
  std::optional<AtomicFile> file_;
  int64_t held_ = 0;
  bool is_html_ = false;
};

/// The mirror that can be asked soonest, or null.
Mirror* next_mirror(std::vector<Mirror>& mirrors) {
  Mirror* next = nullptr;
  for (Mirror& mirror : mirrors) {
    if (mirror.retries.is_exhausted()) continue;
    if (next == nullptr || mirror.retries.next_try() < next->retries.next_try()) next = &mirror;
  }
  return next;
}

}  // namespace

void download(const std::string& op, const Download& request) {
  const auto is_whole = [&] { return checksum_of(op, request.path, request.checksum) == request.checksum; };
  // This is asked before the lock too, since a read-only folder would refuse the lock.
  if (is_whole()) return;
  const FileLock lock(op, request.lock.empty() ? fs::path(request.path) += ".lock" : request.lock);
  if (is_whole()) return;
  make_folders(op, request.path.parent_path());

  const std::string name = request.name.empty() ? request.path.filename().string() : request.name;
  std::vector<Mirror> mirrors;
  mirrors.reserve(request.urls.size());
  for (const std::string& url : request.urls)
    mirrors.push_back({url, Retries(name, request.timeout, request.pause)});
  Transfer transfer(op, request, name);
  while (Mirror* mirror = next_mirror(mirrors)) {
    mirror->retries.wait();
    if (transfer.go_on_at(*mirror)) return;
  }

  std::string problems;
  for (const Mirror& mirror : mirrors)
    problems += fmt::format("\n  {}: {}", without_password(mirror.url), mirror.retries.problem());
  fail(op, "cannot download {}; try again, or fetch it by other means and save it as {}{}", name,
       request.path.string(), problems);
}

std::string describe_progress(int64_t held, int64_t total, int64_t received, double seconds) {
  const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  return fmt::format("{}{:.1f} MB, {:.1f} MB/s",
                     total > 0 ? fmt::format("{}% of ", std::min(held, total) * 100 / total) : "",
                     megabytes(total > 0 ? total : held), megabytes(received) / std::max(seconds, 1e-3));
}

std::string without_password(std::string url) {
  const size_t slashes = url.find("//");
  const size_t host = slashes == std::string::npos ? 0 : slashes + 2;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

}  // namespace wick::io
