// Everything is placed in percentages of the plot, so that it fits any width while type and lines keep their
// size.
#include "wick/train/logs/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "wick/train/logs/report/axis.h"
#include "wick/train/logs/report/text.h"

namespace wick::training::report {
namespace {

constexpr int64_t most_columns = 500;
constexpr int64_t most_tooltips = 60;
constexpr int64_t most_dots = 30;

bool is_finite(const Point& point) { return std::isfinite(point.value); }

/// At most `most` indices, evenly spread from the first to the last.
std::vector<int64_t> spread(int64_t size, int64_t most) {
  const int64_t count = std::min(size, most);
  std::vector<int64_t> indices(count);
  for (int64_t i = 1; i < count; ++i) indices[i] = i * (size - 1) / (count - 1);
  return indices;
}

/// The lowest and the highest point of each column, so that no spike is lost.
std::vector<Point> outline(std::span<const Point> points) {
  const int64_t size = std::ssize(points);
  const int64_t columns = std::min(size, most_columns);
  std::vector<Point> kept;
  for (int64_t column = 0; column < columns; ++column) {
    int64_t lowest = column * size / columns;
    int64_t highest = lowest;
    for (int64_t i = lowest; i < (column + 1) * size / columns; ++i) {
      if (!is_finite(points[i])) continue;
      if (!is_finite(points[lowest]) || points[i].value < points[lowest].value) lowest = i;
      if (!is_finite(points[highest]) || points[i].value > points[highest].value) highest = i;
    }
    kept.push_back(points[std::min(lowest, highest)]);
    if (lowest != highest) kept.push_back(points[std::max(lowest, highest)]);
  }
  return kept;
}

/// The window is centred, so that it does not lag, and narrower at the start, where a loss falls fast.
Point smoothed(const Chart& chart, int64_t index) {
  const int64_t reach = std::min(chart.window / 2, index / 2);
  const int64_t end = std::min(index + reach + 1, std::ssize(chart.points));
  return {chart.points[index].step, mean_of(std::span(chart.points).first(end).subspan(index - reach))};
}

Axis vertical_axis(const Chart& chart) {
  double low = INFINITY;
  double high = -low;
  for (const Point& point : chart.points) {
    if (!is_finite(point)) continue;
    low = std::min(low, point.value);
    high = std::max(high, point.value);
  }
  if (chart.scale == Scale::loss && low > 0 && high > 30 * low) return Axis::logarithmic(low, high);
  Axis axis = Axis::linear(chart.scale == Scale::rate ? std::min(low, 0.0) : low, high);
  if (chart.scale == Scale::share) {
    for (Axis::Tick& tick : axis.ticks) tick.label = fmt::format("{:g}%", 100 * tick.value);
  }
  return axis;
}

std::string shown(const Chart& chart, double value) {
  return chart.scale == Scale::share ? percent(value) : rounded(value);
}

class Plot {
 public:
  Plot(const Chart& chart, int64_t last_step)
      : chart_(chart), across_(Axis::of_steps(static_cast<double>(last_step))), up_(vertical_axis(chart)) {}

  std::string svg() const {
    return fmt::format(
        "<div class=\"plot {}\"><svg role=\"img\" aria-label=\"{} by step\">\n{}{}{}</svg></div>\n",
        chart_.colour, chart_.title, axes(), lines(), tooltips());
  }

 private:
  double x(const Point& point) const { return 100 * across_.place(static_cast<double>(point.step)); }
  double y(double value) const { return 100 * (1 - up_.place(value)); }

  std::string axes() const {
    std::string svg;
    for (const auto& [value, label] : up_.ticks) {
      svg += fmt::format(R"(<line x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                         R"(<text class="up" x="-8" y="{0:.2f}%" dy="4">{1}</text>)",
                         y(value), label);
    }
    svg += R"(<svg y="100%"><line class="axis" x2="100%"/>)";
    for (const auto& [value, label] : across_.ticks) {
      svg += fmt::format(R"(<line class="axis" x1="{0:.2f}%" x2="{0:.2f}%" y2="4"/>)"
                         R"(<text x="{0:.2f}%" y="19">{1}</text>)",
                         100 * across_.place(value), label);
    }
    return svg + fmt::format(R"(<text x="50%" y="37">step</text></svg>)"
                             R"svg(<svg y="50%"><text transform="rotate(-90)" y="-58">{}{}</text></svg>)svg"
                             "\n",
                             chart_.quantity, up_.is_logarithmic ? " (log scale)" : "");
  }

  std::string path(std::span<const Point> points, std::string_view kind) const {
    std::string moves;
    bool is_drawing = false;
    for (const Point& point : points) {
      // The line of no length shows a point that has gaps on both sides.
      if (is_finite(point)) {
        moves += fmt::format("{}{:.2f} {:.2f}{}", is_drawing ? 'L' : 'M', x(point), y(point.value),
                             is_drawing ? "" : "h0");
      }
      is_drawing = is_finite(point);
    }
    return fmt::format("<path class=\"{}\" d=\"{}\"/>\n", kind, moves);
  }

  std::string lines() const {
    std::string paths = path(outline(chart_.points), chart_.window > 1 ? "faint" : "curve");
    if (chart_.window > 1) {
      std::vector<Point> means;
      for (const int64_t index : spread(std::ssize(chart_.points), most_columns))
        means.push_back(smoothed(chart_, index));
      paths += path(means, "curve");
    }
    return R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">)" + paths + "</svg>\n";
  }

  /// Each tooltip covers the strip that is nearer to its step than to its neighbours'.
  std::string tooltips() const {
    const std::vector<Point>& points = chart_.points;
    const std::vector<int64_t> indices = spread(std::ssize(points), most_tooltips);
    std::string svg = std::ssize(points) <= most_dots ? R"(<g class="tips dots">)" : R"(<g class="tips">)";
    double left = 0;
    for (size_t i = 0; i < indices.size(); ++i) {
      const Point& point = points[indices[i]];
      const Point on_curve = smoothed(chart_, indices[i]);
      const double right = i + 1 < indices.size() ? (x(point) + x(points[indices[i + 1]])) / 2 : 100;
      svg += fmt::format(
          R"(<g><title>step {}: {} {}{}</title><rect x="{:.2f}%" width="{:.2f}%" height="100%"/>)",
          with_commas(point.step), chart_.quantity, shown(chart_, point.value),
          chart_.window > 1 ? ", mean " + shown(chart_, on_curve.value) : "", left,
          std::max(right - left, 0.0));
      if (is_finite(on_curve))
        svg += fmt::format(R"(<circle cx="{:.2f}%" cy="{:.2f}%" r="4"/>)", x(point), y(on_curve.value));
      svg += "</g>\n";
      left = right;
    }
    return svg + "</g>";
  }

  const Chart& chart_;
  Axis across_;
  Axis up_;
};

}  // namespace

double mean_of(std::span<const Point> points) {
  const auto count = static_cast<double>(std::ranges::count_if(points, is_finite));
  double mean = count > 0 ? 0 : NAN;
  for (const Point& point : points) mean += is_finite(point) ? point.value / count : 0;
  return mean;
}

std::string draw(const Chart& chart, int64_t last_step) {
  const int64_t finite = std::ranges::count_if(chart.points, is_finite);
  const int64_t missing = std::ssize(chart.points) - finite;
  std::string body = finite > 0 ? Plot(chart, last_step).svg() : "";
  if (missing > 0) body += note(fmt::format("Not finite, and left out: {}.", counted(missing, "value")));
  if (finite == 0) return card(chart.title, "", body);
  const std::string aside =
      chart.window > 1
          ? fmt::format(
                R"(<span class="key faint {0}">each step</span> <span class="key {0}">mean of {1}</span>)",
                chart.colour, with_commas(chart.window))
          : fmt::format("{} at step {}", shown(chart, chart.points.back().value),
                        with_commas(chart.points.back().step));
  return card(chart.title, aside, body);
}

}  // namespace wick::training::report
