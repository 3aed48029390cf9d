#include "wick/train/logs/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ostream>
#include <string_view>

namespace wick::training {
namespace {

constexpr double seconds_between_lines = 5;
constexpr int64_t widest_bar = 20;
constexpr std::string_view erase_line = "\r\x1b[K";

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string summary(const Position& at, int64_t steps_before, int64_t steps) {
  const double seconds_left =
      at.seconds * static_cast<double>(steps - at.step) / static_cast<double>(at.step - steps_before);
  const double rate = static_cast<double>(at.samples) / at.seconds;
  return fmt::format(
      "step {}/{}  loss {:.4f}  {:.{}f} images/s  {}", at.step, steps, at.loss, rate, rate < 10 ? 1 : 0,
      at.step == steps ? "took " + clock_time(at.seconds) : clock_time(seconds_left) + " left");
}

}  // namespace

std::optional<int> terminal_columns() {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || (kind != nullptr && std::string_view(kind) == "dumb"))
    return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

Progress::Progress(std::ostream& stream, std::optional<int> columns, int64_t steps_before, int64_t steps)
    : stream_(stream), columns_(columns), steps_before_(steps_before), steps_(steps) {}

Progress::~Progress() {
  if (!bar_.empty()) stream_ << '\n' << std::flush;
}

void Progress::update(const Position& position) {
  const bool is_last = position.step == steps_;
  const std::string text = summary(position, steps_before_, steps_);
  if (!columns_) {
    if (!is_last && position.seconds < last_line_seconds_ + seconds_between_lines) return;
    last_line_seconds_ = position.seconds;
    print(text);
    return;
  }

  // A line that reached the last column would wrap, and could no longer be erased.
  const int64_t room = *columns_ - 1;
  const int64_t width = std::min(widest_bar, room - std::ssize(text) - 3);
  bar_ = width > 0 ? fmt::format("[{:<{}}] {}", std::string(width * position.step / steps_, '='), width, text)
                   : text.substr(0, room);
  stream_ << erase_line << bar_ << (is_last ? "\n" : "") << std::flush;
  if (is_last) bar_.clear();
}

void Progress::print(const std::string& line) {
  if (!bar_.empty()) stream_ << erase_line;
  stream_ << line << '\n' << bar_ << std::flush;
}

}  // namespace wick::training
