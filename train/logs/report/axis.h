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

  /// An axis from 0 to `last_step`, with whole ticks.
  static Axis of_steps(double last_step);
  /// An axis from a tick at or below `low` to one at or above `high`.
  static Axis linear(double low, double high);
  /// An axis from `low`, which is above 0, to `high` itself, since the next ticks could be decades away.
  static Axis logarithmic(double low, double high);

  /// The value's place, from 0 at `low` to 1 at `high`.
  double place(double value) const;

  double low;
  double high;
  bool is_logarithmic = false;
  std::vector<Tick> ticks{};
};

}  // namespace wick::training::report
