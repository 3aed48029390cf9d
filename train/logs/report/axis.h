// Round ticks for the axis of a chart.
#pragma once

#include <string>
#include <vector>

namespace wick::training::report {

struct Axis {
  struct Tick {
    double value;
    std::string label;
  };

  /// From 0 to `last_step`, with whole ticks.
  static Axis of_steps(double last_step);
  /// From a tick at or below `low` to one at or above `high`.
  static Axis linear(double low, double high);
  /// From `low`, which is above 0, to `high`: the next ticks could be decades away.
  static Axis logarithmic(double low, double high);

  /// From 0 at `low` to 1 at `high`.
  double place(double value) const;

  double low;
  double high;
  bool is_logarithmic = false;
  std::vector<Tick> ticks{};
};

}  // namespace wick::training::report
