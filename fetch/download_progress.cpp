#include "wick/fetch/download_progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "wick/base/utf8.h"

namespace wick::io {

using namespace std::chrono_literals;

Progress::Progress(const std::string& name, std::FILE* stream, Time now)
    : name_(printable(name)),
      stream_(stream),
      is_terminal_(isatty(fileno(stream)) != 0),
      start_(now),
      now_(now),
      next_show_(now) {}

Progress::~Progress() {
  if (bytes_ != shown_bytes_) show();
  if (is_terminal_ && bytes_ > 0) std::fputc('\n', stream_);
}

void Progress::update(int64_t bytes, int64_t total, Time now) {
  bytes_ = bytes;
  total_ = total;
  now_ = now;
  if (now < next_show_) return;
  next_show_ = now + (is_terminal_ ? 100ms : 10s);
  show();
}

void Progress::show() {
  constexpr int64_t bar_width = 16;
  const double megabytes = static_cast<double>(bytes_) / 1e6;
  const double seconds = std::max(std::chrono::duration<double>(now_ - start_).count(), 1e-3);
  // A bar must fit on one line of 80 columns, or it could not be drawn again in its place.
  std::string line = is_terminal_ ? fmt::format("\r{:.28} ", name_) : "downloading " + name_ + ": ";
  if (total_ > 0) {
    const int64_t done = std::min(bytes_, total_);
    if (is_terminal_) line += fmt::format("[{:{}}] ", std::string(done * bar_width / total_, '#'), bar_width);
    line += fmt::format("{}% of {:.1f} MB", done * 100 / total_, static_cast<double>(total_) / 1e6);
  } else {
    line += fmt::format("{:.1f} MB", megabytes);
  }
  line += fmt::format(", {:.1f} MB/s{}", static_cast<double>(bytes_ - first_byte_) / 1e6 / seconds,
                      is_terminal_ ? "\x1b[K" : "\n");
  std::fputs(line.c_str(), stream_);
  std::fflush(stream_);
  shown_bytes_ = bytes_;
}

}  // namespace wick::io
