// Changing each pixel's values where it lies: grey, jitter, sharpen, to float and normalise.
#include <algorithm>
#include <vector>

#include "wick/data/transforms/cpu/hue.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/data/transforms/pixel_maths.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// A new image of type To, for which `body(source, target, i)` is called with each row and each i < count.
template <class To, class From, class Body>
Tensor map_rows(const Rows<From>& from, int64_t channels, int64_t count, const Body& body) {
  Tensor result = new_image(channels, from.size(), dtype_of<To>);
  cpu::vectorized([=, to = Rows<To>(result)] {
    for (int64_t y = 0; y < to.height; ++y) {
      const From* __restrict source = from[y];
      To* __restrict target = to[y];
      // The compiler knows that a store of a byte cannot change these local copies.
      const Body local = body;
      const int64_t end = count;
      for (int64_t i = 0; i < end; ++i) local(source, target, i);
    }
  });
  return result;
}

template <class To, class From, class Function>
Tensor map_values(const Rows<From>& from, const Function& function) {
  return map_rows<To>(from, from.channels, from.length(),
                      [=](const From* source, To* target, int64_t i) { target[i] = function(source[i]); });
}

/// `function` takes an Rgb, and gives an Rgb or a single value.
template <class T, class Function>
Tensor map_colours(const Rows<T>& from, const Function& function) {
  constexpr bool is_grey = std::is_same_v<std::invoke_result_t<Function, Rgb<T>>, T>;
  return map_rows<T>(from, is_grey ? 1 : 3, from.width, [=](const T* source, T* target, int64_t x) {
    const auto value = function(Rgb<T>{source[3 * x], source[3 * x + 1], source[3 * x + 2]});
    if constexpr (is_grey) {
      target[x] = value;
    } else {
      target[3 * x] = value.red;
      target[3 * x + 1] = value.green;
      target[3 * x + 2] = value.blue;
    }
  });
}

uint8_t luma(Rgb<uint8_t> pixel) { return byte_luma(pixel.red, pixel.green, pixel.blue); }
float luma(Rgb<float> pixel) { return 0.2989F * pixel.red + 0.587F * pixel.green + 0.114F * pixel.blue; }

// These return a value `factor` times as far from `base` as `value` is.
uint8_t stretch(uint8_t base, uint8_t value, float factor) {
  const float moved = static_cast<float>(base) + factor * static_cast<float>(value - base);
  return static_cast<uint8_t>(std::min(std::max(moved, 0.0F), 255.0F));
}
float stretch(float base, float value, float factor) {
  return std::clamp(factor * value + (1 - factor) * base, 0.0F, 1.0F);
}

template <class T>
T mean_of(const Rows<T>& grey) {
  std::conditional_t<std::is_integral_v<T>, int64_t, double> sum = 0;
  for (int64_t y = 0; y < grey.height; ++y) {
    for (int64_t x = 0; x < grey.width; ++x) sum += grey[y][x];
  }
  const double mean = static_cast<double>(sum) / static_cast<double>(grey.height * grey.width);
  return static_cast<T>(std::is_integral_v<T> ? std::round(mean) : mean);
}

template <class T>
Tensor adjusted(const Tensor& image, const Rows<T>& rows, ColorProperty property, float amount) {
  if (property == ColorProperty::brightness || property == ColorProperty::contrast) {
    const T base = property == ColorProperty::contrast ? mean_of(Rows<T>(to_grey(image, 1))) : T{};
    return map_values<T>(rows, [=](T value) { return stretch(base, value, amount); });
  }
  if (rows.channels == 1) return image;
  if (property == ColorProperty::hue)
    return map_colours(rows, [=](Rgb<T> pixel) { return turn_hue(pixel, amount); });
  return map_colours(rows, [=](Rgb<T> pixel) {
    const T base = luma(pixel);
    return Rgb<T>{stretch(base, pixel.red, amount), stretch(base, pixel.green, amount),
                  stretch(base, pixel.blue, amount)};
  });
}

}  // namespace

Tensor to_grey(const Tensor& image, int64_t channels) {
  const Tensor grey = image.size(0) == 1 ? image : visit_rows(image, []<class T>(const Rows<T>& rows) {
    return map_colours(rows, [](Rgb<T> pixel) { return luma(pixel); });
  });
  return channels == 1 ? grey : visit_rows(grey, []<class T>(const Rows<T>& rows) {
    return map_rows<T>(rows, 3, rows.width, [](const T* source, T* target, int64_t x) {
      target[3 * x] = target[3 * x + 1] = target[3 * x + 2] = source[x];
    });
  });
}

Tensor adjust(const Tensor& image, const Adjustment& adjustment) {
  return visit_rows(
      image, [&](const auto& rows) { return adjusted(image, rows, adjustment.property, adjustment.amount); });
}

Tensor sharpen(const Tensor& bytes, float factor) {
  Tensor result = new_image(bytes.size(0), {bytes.size(1), bytes.size(2)}, DType::uint8);
  // The outermost pixels lack neighbours, and stay as they are.
  copy_into(result, bytes);
  cpu::vectorized([factor, from = Rows<uint8_t>(bytes), to = Rows<uint8_t>(result)] {
    const int64_t step = from.channels;
    const int64_t end = from.length() - step;
    const float amount = factor;
    for (int64_t y = 1; y + 1 < from.height; ++y) {
      const uint8_t* const above = from[y - 1];
      const uint8_t* const row = from[y];
      const uint8_t* const below = from[y + 1];
      uint8_t* const target = to[y];
      const auto column = [=](int64_t at) { return above[at] + row[at] + below[at]; };
#pragma omp simd
      for (int64_t i = step; i < end; ++i) {
        // Pillow's SMOOTH filter weighs a pixel 5 times, and each of its eight neighbours once.
        const int sum = column(i - step) + column(i) + column(i + step) + 4 * row[i];
        target[i] = stretch(static_cast<uint8_t>(static_cast<uint16_t>(sum + 6) / 13), row[i], amount);
      }
    }
  });
  return result;
}

Tensor to_float(const Tensor& bytes) {
  return map_values<float>(Rows<uint8_t>(bytes), [](uint8_t byte) { return unit_value(byte); });
}

Tensor normalize(const Tensor& floats, const step::Normalize& step) {
  const Rows<float> rows(floats);
  // The values are laid out along a whole row, so that the loop need not know the channel.
  std::vector<float> means(rows.length());
  std::vector<float> stds(rows.length());
  for (int64_t c = 0; c < rows.channels; ++c) {
    const float mean = step.mean_of(c);
    const float std = step.std_of(c);
    for (int64_t i = c; i < rows.length(); i += rows.channels) {
      means[i] = mean;
      stds[i] = std;
    }
  }
  return map_rows<float>(
      rows, rows.channels, rows.length(),
      [mean = means.data(), std = stds.data()](const float* source, float* target, int64_t i) {
        target[i] = normalized(source[i], mean[i], std[i]);
      });
}

}  // namespace wick::data
