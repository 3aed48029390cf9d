#include "wick/base/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <ostream>
#include <utility>

#include "wick/base/text.h"

namespace wick::io {
namespace {

constexpr int64_t widest_bar = 20;
constexpr std::string_view erase_line = "\r\x1b[K";

}  // namespace

std::optional<int> terminal_columns(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || environment("TERM") == "dumb") return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

ProgressBar::~ProgressBar() {
  if (!bar_.empty()) stream_ << '\n' << std::flush;
}

void ProgressBar::update(const std::string& text, int64_t done, int64_t total, double seconds) {
  // A line that reached the last column would wrap, and could no longer be erased.
  const int64_t room = columns_.value_or(0) - 1;
  const int64_t width = total > 0 ? std::min(widest_bar, room - std::ssize(text) - 3) : 0;
  pending_ = columns_ ? fmt::format("{:.{}}", text, room) : text;
  if (width > 0)
    pending_ =
        fmt::format("[{:<{}}] {}", std::string(width * std::min(done, total) / total, '='), width, text);
  if (done != total && seconds < next_show_) return;
  next_show_ = seconds + interval_;
  flush();
  if (done == total && !std::exchange(bar_, "").empty()) stream_ << '\n' << std::flush;
}

void ProgressBar::flush() {
  if (pending_.empty()) return;
  if (!columns_) return print(std::exchange(pending_, ""));
  bar_ = std::exchange(pending_, "");
  stream_ << erase_line << bar_ << std::flush;
}

void ProgressBar::print(const std::string& line) {
  if (!bar_.empty()) stream_ << erase_line;
  stream_ << line + '\n' + bar_ << std::flush;
}

}  // namespace wick::io
