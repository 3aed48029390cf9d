// The arithmetic on pixels that single images and whole batches share, so that both give the same bits.
#pragma once

#include <cmath>

#include "wick/ops/kernels/window.h"

namespace wick::data {

WICK_HOST_DEVICE inline float unit_value(uint8_t byte) { return static_cast<float>(byte) / 255; }

WICK_HOST_DEVICE inline float normalized(float value, float mean, float std) { return (value - mean) / std; }

/// ITU-R 601's luma, which Pillow computes in 16 bits of fraction.
WICK_HOST_DEVICE inline uint8_t byte_luma(uint8_t red, uint8_t green, uint8_t blue) {
  return static_cast<uint8_t>((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
}

/// Pillow's weighted sums of bytes.
struct FixedPoint {
  static constexpr int fraction_bits = 22;
  static constexpr int32_t start = 1 << (fraction_bits - 1);

  WICK_HOST_DEVICE static int32_t weight(double share) {
    return static_cast<int32_t>(share * (1 << fraction_bits) + std::copysign(0.5, share));
  }
  /// The sum as a value from 0 to 255.
  WICK_HOST_DEVICE static uint32_t clipped(int32_t sum) {
    const int32_t whole = sum >> fraction_bits;
    const int32_t positive = whole < 0 ? 0 : whole;
    return static_cast<uint32_t>(positive > 255 ? 255 : positive);
  }
};

/// Pillow resizes across and then down, but a very tall image of bytes the other way round.
inline bool shrinks_down_first(int64_t height, int64_t width, int64_t new_height, int64_t new_width) {
  return height > 100 * width && new_height < height && new_width != width;
}

/// The filter for resizing along one axis: a triangle or a cubic, which widens if the image shrinks. Pillow
/// places it with doubles, and PyTorch with floats.
template <class Real>
class Filter {
 public:
  Filter() = default;
  Filter(int64_t in, int64_t out, bool is_cubic)
      : in_(in),
        scale_(static_cast<Real>(in) / static_cast<Real>(out)),
        radius_((is_cubic ? 2 : 1) * (in > out ? scale_ : 1)),
        narrowing_(in > out ? 1 / scale_ : 1),
        is_cubic_(is_cubic) {}

  /// The inputs of output `position`.
  WICK_HOST_DEVICE Span span(int64_t position) const {
    const auto begin = static_cast<int64_t>(std::floor(centre(position) - radius_ + half));
    const auto end = static_cast<int64_t>(std::floor(centre(position) + radius_ + half));
    return {begin < 0 ? 0 : begin, end > in_ ? in_ : end};
  }

  /// The caller divides the weight by the sum over the span.
  WICK_HOST_DEVICE Real weight(int64_t position, int64_t input) const {
    const Real x = std::abs((static_cast<Real>(input) - centre(position) + half) * narrowing_);
    if (!is_cubic_) return x < 1 ? 1 - x : 0;
    // Keys's cubic, with a = -1/2.
    if (x < 1) return (Real(1.5) * x - Real(2.5)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -half : 0;
  }

 private:
  static constexpr Real half = 0.5;

  WICK_HOST_DEVICE Real centre(int64_t position) const {
    return (static_cast<Real>(position) + half) * scale_;
  }

  int64_t in_ = 1;
  Real scale_ = 1;
  Real radius_ = 1;
  Real narrowing_ = 1;
  bool is_cubic_ = false;
};

}  // namespace wick::data
