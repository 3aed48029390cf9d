#include "wick/train/logs/report/axis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "wick/train/logs/report/text.h"

namespace wick::training::report {
namespace {

// Between these, no tick and no difference of two leaves the range of a double.
constexpr double largest = 1e200;
constexpr double smallest = 1e-200;
/// A value that only rounding has moved past a tick must not add another tick.
constexpr double slack = 1e-9;

/// 1, 2 or 5 times a power of ten, of which about five cover `span`.
double round_interval(double span) {
  const double least = span / 6;
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

Axis::Tick tick_at(double value) { return {value, fmt::format("{:g}", value)}; }

std::string step_label(double step, double interval) {
  if (step >= 1e6) return fmt::format("{:g}M", step / 1e6);
  if (step > 0 && interval >= 1e3) return fmt::format("{:g}k", step / 1e3);
  return with_commas(std::llround(step));
}

}  // namespace

Axis Axis::of_steps(double last_step) {
  Axis axis{.low = 0, .high = std::max(last_step, 1.0)};
  const double interval = std::max(round_interval(axis.high), 1.0);
  for (int i = 0; i * interval <= axis.high; ++i)
    axis.ticks.push_back({i * interval, step_label(i * interval, interval)});
  return axis;
}

Axis Axis::linear(double low, double high) {
  low = std::clamp(low, -largest, largest);
  high = std::clamp(high, -largest, largest);
  // Labels could not tell such values apart, so they are shown against zero.
  if (high - low <= 1e-3 * std::max(-low, high)) {
    low = std::min(low, 0.0);
    high = std::max(high, 0.0);
  }
  if (high - low < smallest) return linear(0, 1);
  const double interval = round_interval(high - low);
  const auto first = static_cast<int>(std::floor(low / interval + slack));
  const auto last = static_cast<int>(std::ceil(high / interval - slack));
  Axis axis{.low = first * interval, .high = last * interval};
  for (int i = first; i <= last; ++i) axis.ticks.push_back(tick_at(i * interval));
  return axis;
}

Axis Axis::logarithmic(double low, double high) {
  const double bottom = std::log10(std::clamp(low, smallest, largest / 10));
  const double top = std::max(std::log10(std::min(high, largest)), bottom + 1);
  // A few decades get ticks at 1 and 3, and many get one for every so many decades.
  const bool has_threes = top - bottom <= 3;
  const double stride = std::ceil((top - bottom) / 6);
  Axis axis{.low = std::pow(10.0, bottom), .high = std::pow(10.0, top), .is_logarithmic = true};
  for (auto i = static_cast<int>(std::floor(bottom / stride)); i * stride <= top + slack; ++i) {
    const auto add = [&](double exponent) {
      if (exponent >= bottom - slack && exponent <= top + slack)
        axis.ticks.push_back(tick_at(std::pow(10.0, exponent)));
    };
    add(i * stride);
    if (has_threes) add(i + std::log10(3));
  }
  return axis;
}

double Axis::place(double value) const {
  const auto scaled = [&](double x) { return is_logarithmic ? std::log(x) : x; };
  return (scaled(std::clamp(value, low, high)) - scaled(low)) / (scaled(high) - scaled(low));
}

}  // namespace wick::training::report
