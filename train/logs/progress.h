// A progress bar that redraws itself on a terminal, and is an occasional plain line anywhere else.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace wick::training {

struct Position {
  int64_t step = 0;
  /// Since the first step of this process, as is the time.
  int64_t samples = 0;
  double seconds = 0;
  double loss = 0;
};

/// The width of the standard output, if it is a terminal that can redraw a line.
std::optional<int> terminal_columns();

class Progress {
 public:
  Progress(std::ostream& stream, std::optional<int> columns, int64_t steps_before, int64_t steps);
  /// Ends an unfinished bar's line, so that an error message starts on its own.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(const Position& position);
  /// Prints a line that stays, above the bar.
  void print(const std::string& line);

 private:
  std::ostream& stream_;
  std::optional<int> columns_;
  int64_t steps_before_;
  int64_t steps_;
  /// What the terminal's last line shows, while the run lasts.
  std::string bar_;
  double last_line_seconds_ = 0;
};

}  // namespace wick::training
