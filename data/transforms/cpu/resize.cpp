// Resizing in two passes, across and then down, with bytes rounded after each as Pillow rounds them.
//
// A weighted sum of whole rows vectorises, and one of neighbouring pixels does not. So the pass across turns
// a strip of rows on its side, sums what were its columns, and turns the result back.
#include <algorithm>
#include <cstring>
#include <vector>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/data/transforms/maths.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// The rows in a strip, and the elements that are summed at once.
constexpr int64_t lanes = 32;

template <class T>
struct Arithmetic;

template <>
struct Arithmetic<uint8_t> {
  using Real = double;
  using Sum = int32_t;
  static constexpr int fraction_bits = 22;
  static constexpr Sum start = 1 << (fraction_bits - 1);

  static Sum weight(double share) {
    return static_cast<Sum>(share * (1 << fraction_bits) + std::copysign(0.5, share));
  }
  static uint8_t finish(Sum sum) {
    return static_cast<uint8_t>(std::min(std::max(sum >> fraction_bits, 0), 255));
  }
};

template <>
struct Arithmetic<float> {
  using Real = float;
  using Sum = float;
  static constexpr Sum start = 0;

  static Sum weight(float share) { return share; }
  static float finish(Sum sum) { return sum; }
};

/// For each output along an axis, its inputs and their weights.
template <class T>
struct Taps {
  using Real = typename Arithmetic<T>::Real;

  Taps(int64_t in, int64_t out, Interpolation interpolation) {
    spans.reserve(out);
    if (interpolation == Interpolation::nearest || in == out) {
      add_nearest(in, out);
    } else {
      add_filtered(Filter<Real>(in, out, interpolation == Interpolation::bicubic), out);
    }
  }

  void add_nearest(int64_t in, int64_t out) {
    const Real scale = static_cast<Real>(in) / static_cast<Real>(out);
    // Pillow steps from centre to centre, and its rounding errors add up. PyTorch takes each output's start.
    Real centre = scale / 2;
    for (int64_t position = 0; position < out; ++position, centre += scale) {
      const Real place = std::is_integral_v<T> ? centre : static_cast<Real>(position) * scale;
      const int64_t input = std::min(static_cast<int64_t>(place), in - 1);
      spans.push_back({input, input + 1});
    }
    weights.assign(out, Arithmetic<T>::weight(1));
  }

  void add_filtered(const Filter<Real>& filter, int64_t out) {
    std::vector<Real> shares;
    for (int64_t position = 0; position < out; ++position) {
      const Span span = spans.emplace_back(filter.span(position));
      shares.clear();
      Real total = 0;
      for (int64_t input = span.begin; input < span.end; ++input)
        total += shares.emplace_back(filter.weight(position, input));
      for (const Real share : shares) weights.push_back(Arithmetic<T>::weight(share / total));
    }
  }

  std::vector<Span> spans;
  /// One output's follow another's.
  std::vector<typename Arithmetic<T>::Sum> weights;
};

/// Makes each line of `to` a weighted sum of lines of `from`, whose lines are `length` rounded up to `lanes`.
template <class T>
void sum_lines(const Taps<T>& taps, const T* from, T* to, int64_t length) {
  using Sum = typename Arithmetic<T>::Sum;
  const int64_t stride = cpu::ceil_div(length, lanes) * lanes;
  cpu::vectorized([=, spans = std::span(taps.spans), all_weights = taps.weights.data()] {
    const Sum* weights = all_weights;
    T* line = to;
    for (const Span span : spans) {
      const int64_t count = span.end - span.begin;
      for (int64_t first = 0; first < length; first += lanes) {
        const T* source = from + span.begin * stride + first;
        Sum sums[lanes];
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) sums[lane] = Arithmetic<T>::start;
        for (int64_t tap = 0; tap < count; ++tap, source += stride) {
          const Sum weight = weights[tap];
#pragma omp simd
          for (int lane = 0; lane < lanes; ++lane) sums[lane] += weight * source[lane];
        }
        T values[lanes];
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) values[lane] = Arithmetic<T>::finish(sums[lane]);
        if (first + lanes <= length) {
          std::memcpy(line + first, values, sizeof values);
        } else {
          std::memcpy(line + first, values, (length - first) * sizeof(T));
        }
      }
      weights += count;
      line += length;
    }
  });
}

/// Transposes a matrix of `ways` rows, or with `back` one of `ways` columns.
template <int ways, bool back, class T>
void interleave(const T* from, T* to, int64_t count) {
  cpu::vectorized([=] {
    const int64_t length = count / ways;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) {
      for (int way = 0; way < ways; ++way) {
        const int64_t apart = way * length + i;
        const int64_t together = i * ways + way;
        to[back ? apart : together] = from[back ? together : apart];
      }
    }
  });
}

/// The same for `lanes` rows or columns, as 4 x 4 x 2. It overwrites `from`.
template <bool back, class T>
void transpose(T* from, T* to, int64_t count) {
  static_assert(lanes == 4 * 4 * 2);
  interleave<4, back>(from, to, count);
  interleave<4, back>(to, from, count);
  interleave<2, back>(from, to, count);
}

template <class T>
Tensor resized(const Rows<T>& from, Size2d size, Interpolation interpolation) {
  const int64_t channels = from.channels;
  const int64_t length = size.width * channels;
  const int64_t stride = cpu::ceil_div(length, lanes) * lanes;
  const int64_t strip_size = lanes * std::max(from.length(), stride);
  const int64_t height = cpu::ceil_div(from.height, lanes) * lanes;
  const Tensor scratch = allocate({2 * strip_size + height * stride}, dtype_of<T>, {});
  T* const strip = scratch.data<T>();
  T* const turned = strip + strip_size;
  T* const narrow = turned + strip_size;

  const Taps<T> across(from.width, size.width, interpolation);
  for (int64_t top = 0; top < from.height; top += lanes) {
    for (int64_t y = 0; y < lanes; ++y)
      std::copy_n(from[std::min(top + y, from.height - 1)], from.length(), strip + y * from.length());
    transpose<false>(strip, turned, lanes * from.length());
    sum_lines(across, turned, strip, lanes * channels);
    std::fill(strip + lanes * length, strip + lanes * stride, T{});
    transpose<true>(strip, narrow + top * stride, lanes * stride);
  }

  Tensor result = new_image(channels, size, dtype_of<T>);
  sum_lines(Taps<T>(from.height, size.height, interpolation), narrow, result.data<T>(), length);
  return result;
}

}  // namespace

Tensor resize(const Tensor& image, Size2d size, Interpolation interpolation) {
  const Size2d from(image.size(1), image.size(2));
  if (from == size) return image;
  // Pillow shrinks a very tall image down first.
  const bool is_down_first = image.dtype() == DType::uint8 && from.height > 100 * from.width &&
                             size.height < from.height && size.width != from.width;
  return visit_rows(is_down_first ? resize(image, {size.height, from.width}, interpolation) : image,
                    [&](const auto& rows) { return resized(rows, size, interpolation); });
}

}  // namespace wick::data
