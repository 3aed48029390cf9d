// A progress bar that redraws itself on a terminal, and is an occasional plain line anywhere else.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace wick::io {

/// The width of an open file, if it is a terminal that can redraw a line.
std::optional<int> terminal_columns(int descriptor);

class ProgressBar {
 public:
  /// Without `columns` it prints a line after `first_line` seconds, and then one in each `interval`.
  ProgressBar(std::ostream& stream, std::optional<int> columns, double first_line, double interval)
      : stream_(stream),
        columns_(columns),
        next_show_(columns ? 0 : first_line),
        interval_(columns ? 0.1 : interval) {}
  /// Ends an unfinished bar's line, so that an error message starts on its own.
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// `seconds` count from the start of the work. The update that reaches `total` is always shown, and a
  /// `total` below 1 leaves the text without a bar.
  void update(const std::string& text, int64_t done, int64_t total, double seconds);
  /// Shows the last update, if it came too soon to be shown.
  void flush();
  /// Prints a line that stays, above the bar.
  void print(const std::string& line);

 private:
  std::ostream& stream_;
  std::optional<int> columns_;
  double next_show_;
  double interval_;
  /// The last update as it would be shown, until it has been.
  std::string pending_;
  /// What the terminal's last line shows, while the work lasts.
  std::string bar_;
};

}  // namespace wick::io
