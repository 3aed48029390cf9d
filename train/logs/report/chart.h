// A curve over the steps as inline SVG, whose size does not grow with their number.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace wick::training::report {

struct Point {
  int64_t step;
  double value;
};

enum class Scale : uint8_t {
  loss,  ///< Logarithmic if the values are far apart.
  rate,  ///< From zero.
  share  ///< From 0 to 1, shown as a percentage.
};

struct Chart {
  /// The title is HTML.
  std::string title;
  /// What the vertical axis and the tooltips call a value.
  std::string quantity;
  /// The style sheet's class for its colour.
  std::string colour;
  Scale scale;
  /// The points, in the order of their steps. A value that is not finite leaves a gap.
  std::vector<Point> points;
  /// Above 1, a moving mean of so many points is drawn over them.
  int64_t window = 1;
};

/// The mean of the finite values, or NaN if there is none.
double mean_of(std::span<const Point> points);

/// A card. Charts with the same `last_step` have the same horizontal axis.
std::string draw(const Chart& chart, int64_t last_step);

}  // namespace wick::training::report
