// Affine warps: each pixel of the result is looked up at the place that its centre comes from.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// Whether Pillow would walk through the image in fixed point, whose rounding picks some other pixels.
bool suits_fixed_point(const InverseAffine& map, Size2d size) {
  constexpr double reach = 32768;
  for (const double y : {0.0, static_cast<double>(size.height)}) {
    for (const double x : {0.0, static_cast<double>(size.width)}) {
      if (!(std::abs(map.x(x, y)) < reach && std::abs(map.y(x, y)) < reach)) return false;
    }
  }
  return map.x.per_y != 0 || map.y.per_x != 0;
}

/// One coordinate of a map, with 16 bits of fraction. It starts at the first pixel's centre.
struct FixedRow {
  static constexpr int fraction_bits = 16;
  static int64_t fixed(double value) {
    return static_cast<int64_t>(std::floor(value * (1 << fraction_bits) + 0.5));
  }

  explicit FixedRow(const InverseAffine::Row& row)
      : per_x(fixed(row.per_x)),
        per_y(fixed(row.per_y)),
        start(fixed(row.offset + row.per_x / 2 + row.per_y / 2)) {}

  int64_t per_x;
  int64_t per_y;
  int64_t start;
};

template <class T, class Channels>
void copy_nearest(const Rows<T> from, const Rows<T> to, const InverseAffine& map, Channels channels) {
  const FixedRow across(map.x);
  const FixedRow down(map.y);
  for (int64_t y = 0; y < to.height; ++y) {
    int64_t source_x = across.start + y * across.per_y;
    int64_t source_y = down.start + y * down.per_y;
    T* target = to[y];
    for (int64_t x = 0; x < to.width; ++x, target += channels) {
      const int64_t column = source_x >> FixedRow::fraction_bits;
      const int64_t row = source_y >> FixedRow::fraction_bits;
      if (column >= 0 && column < from.width && row >= 0 && row < from.height)
        std::memcpy(target, from[row] + column * channels, channels * sizeof(T));
      source_x += across.per_x;
      source_y += down.per_x;
    }
  }
}

/// Where a pixel's centre comes from.
Point source_of(const InverseAffine& map, int32_t row, int32_t column) {
  return {map.x(column + 0.5, row + 0.5), map.y(column + 0.5, row + 0.5)};
}

/// The columns [begin, end) of a row whose sources lie in the image, or within `margin` of it.
std::array<int32_t, 2> covered_columns(const InverseAffine& map, int32_t row, Size2d size, double margin) {
  const auto is_covered = [&](int32_t column) {
    const auto [x, y] = source_of(map, row, column);
    return x >= -margin && x < static_cast<double>(size.width) + margin && y >= -margin &&
           y < static_cast<double>(size.height) + margin;
  };
  int32_t begin = 0;
  auto end = static_cast<int32_t>(size.width);
  while (begin < end && !is_covered(begin)) ++begin;
  while (begin < end && !is_covered(end - 1)) --end;
  return {begin, end};
}

/// Calls `make(x, y, pixel)` with the source of each pixel in the covered columns.
template <class T, class Make>
void for_each_source(const Rows<T> to, const InverseAffine map, double margin, const Make& make) {
  for (int32_t row = 0; row < to.height; ++row) {
    const auto [begin, end] = covered_columns(map, row, to.size(), margin);
    for (int32_t column = begin; column < end; ++column) {
      const auto [x, y] = source_of(map, row, column);
      make(x, y, to[row] + column * to.channels);
    }
  }
}

/// A place along one side, as the pixel whose centre comes before it, and the distance from that centre.
struct Between {
  explicit Between(double place)
      : before(static_cast<int32_t>(std::floor(place - 0.5))), past(place - 0.5 - before) {}

  int32_t before;
  double past;
};

double interpolate(const double (&values)[2], double past) {
  return values[0] + (values[1] - values[0]) * past;
}

/// Keys's cubic, with a = -1 where Pillow's resizing has -1/2.
double interpolate(const double (&values)[4], double past) {
  const auto [a, b, c, d] = values;
  return b + past * (c - a + past * (2 * (a - b) + c - d + past * (b - a - c + d)));
}

/// A run of pixels in a row of bytes, each made of `taps` x `taps` neighbours. Fetching those has a loop of
/// its own, so that the arithmetic before and after it vectorises.
template <int taps>
class Run {
 public:
  static constexpr int32_t longest = 64;

  Run(const Rows<uint8_t>& from, const InverseAffine& map, int32_t row, int32_t begin, int32_t length)
      : length_(length) {
    for (int32_t k = 0; k < length; ++k) {
      const Between across(map.x(begin + k + 0.5, row + 0.5));
      const Between down(map.y(begin + k + 0.5, row + 0.5));
      across_[k] = across.past;
      down_[k] = down.past;
      for (int i = 0; i < taps; ++i) {
        rows_[i][k] = neighbour(down.before, i, from.height) * from.stride;
        columns_[i][k] = neighbour(across.before, i, from.width) * from.channels;
      }
    }
  }

  /// Both pointers are to the same channel. Pillow rounds the result down.
  void make(const uint8_t* source, uint8_t* target, int64_t channels) const {
    const int32_t length = length_;
    int32_t levels[taps][taps][longest];
    for (int32_t k = 0; k < length; ++k) {
      for (int i = 0; i < taps; ++i) {
        for (int j = 0; j < taps; ++j) levels[i][j][k] = source[rows_[i][k] + columns_[j][k]];
      }
    }
    int32_t results[longest];
    for (int32_t k = 0; k < length; ++k) {
      double in_rows[taps];
      for (int i = 0; i < taps; ++i) {
        double values[taps];
        for (int j = 0; j < taps; ++j) values[j] = levels[i][j][k];
        in_rows[i] = interpolate(values, across_[k]);
      }
      results[k] = std::min(std::max(static_cast<int32_t>(interpolate(in_rows, down_[k])), 0), 255);
    }
    for (int32_t k = 0; k < length; ++k) target[k * channels] = static_cast<uint8_t>(results[k]);
  }

 private:
  /// Pillow repeats the edge for a neighbour that lies outside.
  static int32_t neighbour(int32_t before, int tap, int64_t side) {
    return std::min(std::max(before + tap + 1 - taps / 2, 0), static_cast<int32_t>(side - 1));
  }

  int32_t length_;
  double across_[longest];
  double down_[longest];
  int64_t rows_[taps][longest];
  int64_t columns_[taps][longest];
};

template <int taps>
void interpolate_bytes(const Rows<uint8_t>& from, const Rows<uint8_t>& to, const InverseAffine& map) {
  cpu::vectorized([=] {
    for (int32_t row = 0; row < to.height; ++row) {
      const auto [begin, end] = covered_columns(map, row, to.size(), 0);
      for (int32_t column = begin; column < end; column += Run<taps>::longest) {
        const Run<taps> run(from, map, row, column, std::min(end - column, Run<taps>::longest));
        for (int64_t c = 0; c < to.channels; ++c)
          run.make(from.data + c, to[row] + column * to.channels + c, to.channels);
      }
    }
  });
}

/// torchvision takes 0 for a neighbour that lies outside, and then fades into the fill by the same share.
void interpolate_floats(const Rows<float> from, const Rows<float> to, const InverseAffine& map, double fill) {
  for_each_source(to, map, 0.5, [from, fill](double x, double y, float* pixel) {
    const Between across(x);
    const Between down(y);
    for (int64_t c = 0; c < from.channels; ++c) {
      double sum = 0;
      double inside = 0;
      for (const int i : {0, 1}) {
        for (const int j : {0, 1}) {
          const int64_t row = down.before + i;
          const int64_t column = across.before + j;
          if (row < 0 || row >= from.height || column < 0 || column >= from.width) continue;
          const double weight =
              (i == 1 ? down.past : 1 - down.past) * (j == 1 ? across.past : 1 - across.past);
          sum += weight * from[row][column * from.channels + c];
          inside += weight;
        }
      }
      pixel[c] = static_cast<float>(sum * inside + (1 - inside) * fill);
    }
  });
}

template <class T>
Tensor warped(const Rows<T> from, const InverseAffine& map, InterpolationMode interpolation, double fill) {
  Tensor result = new_image(from.channels, from.size(), dtype_of<T>);
  const Rows<T> to(result);
  std::fill_n(to.data, result.numel(), static_cast<T>(fill));
  if (interpolation == InterpolationMode::nearest && suits_fixed_point(map, from.size())) {
    visit_channels(from.channels, [&](auto channels) { copy_nearest(from, to, map, channels); });
  } else if (interpolation == InterpolationMode::nearest) {
    for_each_source(to, map, 0, [from](double x, double y, T* pixel) {
      const T* source = from[static_cast<int64_t>(y)] + static_cast<int64_t>(x) * from.channels;
      std::copy_n(source, from.channels, pixel);
    });
  } else if constexpr (std::is_same_v<T, float>) {
    interpolate_floats(from, to, map, fill);
  } else if (interpolation == InterpolationMode::bilinear) {
    interpolate_bytes<2>(from, to, map);
  } else {
    interpolate_bytes<4>(from, to, map);
  }
  return result;
}

bool only_shifts(const InverseAffine& map) {
  const auto is_whole = [](double offset) {
    return std::abs(offset) < 0x1p31 && offset == std::rint(offset);
  };
  return map.x.per_x == 1 && map.x.per_y == 0 && map.y.per_x == 0 && map.y.per_y == 1 &&
         is_whole(map.x.offset) && is_whole(map.y.offset);
}

}  // namespace

Tensor warp(const Tensor& image, const InverseAffine& map, InterpolationMode interpolation, double fill) {
  if (only_shifts(map))
    return cut(image, {std::llrint(map.y.offset), std::llrint(map.x.offset), {image.size(1), image.size(2)}},
               {fill});
  return visit_rows(image, [&](const auto& rows) { return warped(rows, map, interpolation, fill); });
}

}  // namespace wick::data
