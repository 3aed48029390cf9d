// ResizedCrop in two passes, across and then down, with bytes rounded after each as Pillow rounds them.
//
// A weighted sum of whole rows vectorises, and one of neighbouring pixels does not. So the pass across turns
// a strip of rows on its side, sums what were its columns, and turns the result back.
#include <algorithm>
#include <cstring>
#include <vector>

#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/cpu/rows.h"
#include "wick/data/transforms/pixel_maths.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::data {
namespace {

/// The rows in a strip, and the elements that are summed at once.
constexpr int64_t lanes = 32;

/// Elements are read and written in words of four bytes, whose `parts` are summed separately. Shifting a byte
/// out of a word is cheaper than widening a vector of them.
template <class T>
struct Arithmetic;

template <>
struct Arithmetic<uint8_t> : FixedPoint {
  using Real = double;
  using Sum = int32_t;
  static constexpr int parts = 4;
  using Sums = Sum[parts][lanes / parts];

  static Sum get(const uint8_t* place, int part) {
    uint32_t word = 0;
    std::memcpy(&word, place, sizeof word);
    return static_cast<Sum>(word >> (8 * part) & 0xFFU);
  }
  static void put(uint8_t* place, const Sums& sums, int i) {
    uint32_t word = 0;
    for (int part = 0; part < parts; ++part) word |= clipped(sums[part][i]) << (8 * part);
    std::memcpy(place, &word, sizeof word);
  }
};

template <>
struct Arithmetic<float> {
  using Real = float;
  using Sum = float;
  static constexpr int parts = 1;
  using Sums = Sum[parts][lanes / parts];
  static constexpr Sum start = 0;

  static Sum weight(float share) { return share; }
  static Sum get(const float* place, int /*part*/) { return *place; }
  static void put(float* place, const Sums& sums, int i) { *place = sums[0][i]; }
};

/// For each wanted output along an axis, its inputs and their weights.
template <class T>
struct Taps {
  using Real = typename Arithmetic<T>::Real;

  Taps(int64_t in, int64_t out, Span wanted, InterpolationMode interpolation) {
    spans.reserve(wanted.end - wanted.begin);
    if (interpolation == InterpolationMode::nearest || in == out) {
      add_nearest(in, out, wanted);
    } else {
      add_filtered(Filter<Real>(in, out, interpolation == InterpolationMode::bicubic), wanted);
    }
    inputs = {spans.front().begin, spans.back().end};
    for (Span& span : spans) span = {span.begin - inputs.begin, span.end - inputs.begin};
  }

  void add_nearest(int64_t in, int64_t out, Span wanted) {
    const Real scale = static_cast<Real>(in) / static_cast<Real>(out);
    // Pillow steps from centre to centre, and its rounding errors add up. PyTorch takes each output's start.
    Real centre = scale / 2;
    for (int64_t position = 0; position < wanted.end; ++position, centre += scale) {
      if (position < wanted.begin) continue;
      const Real place = std::is_integral_v<T> ? centre : static_cast<Real>(position) * scale;
      const int64_t input = std::min(static_cast<int64_t>(place), in - 1);
      spans.push_back({input, input + 1});
    }
    weights.assign(spans.size(), Arithmetic<T>::weight(1));
  }

  void add_filtered(const Filter<Real>& filter, Span wanted) {
    std::vector<Real> shares;
    for (int64_t position = wanted.begin; position < wanted.end; ++position) {
      const Span span = spans.emplace_back(filter.span(position));
      shares.clear();
      Real total = 0;
      for (int64_t input = span.begin; input < span.end; ++input)
        total += shares.emplace_back(filter.weight(position, input));
      for (const Real share : shares) weights.push_back(Arithmetic<T>::weight(share / total));
    }
  }

  /// All the inputs that are read. The spans count from the first of them.
  Span inputs{};
  std::vector<Span> spans;
  /// The weights of one output follow those of the one before.
  std::vector<typename Arithmetic<T>::Sum> weights;
};

/// The weighted sum of `count` runs of `lanes` elements, which are `stride` apart.
template <class T>
void sum_runs(const typename Arithmetic<T>::Sum* weights, int64_t count, const T* from, int64_t stride,
              T* to) {
  using A = Arithmetic<T>;
  constexpr int words = lanes / A::parts;
  typename A::Sums sums;
  for (auto& row : sums) std::fill_n(row, words, A::start);
  for (int64_t tap = 0; tap < count; ++tap, from += stride) {
    const auto weight = weights[tap];
#pragma omp simd
    for (int i = 0; i < words; ++i) {
      for (int part = 0; part < A::parts; ++part) sums[part][i] += weight * A::get(from + i * A::parts, part);
    }
  }
#pragma omp simd
  for (int i = 0; i < words; ++i) A::put(to + i * A::parts, sums, i);
}

/// Makes each line of `to` a weighted sum of lines of `from`, whose lines are `length` rounded up to `lanes`.
template <class T>
void sum_lines(const Taps<T>& taps, const T* from, T* to, int64_t length) {
  const int64_t stride = ceil_div(length, lanes) * lanes;
  cpu::vectorized([=, spans = std::span(taps.spans), all_weights = taps.weights.data()] {
    const auto* weights = all_weights;
    T* line = to;
    for (const Span span : spans) {
      const int64_t count = span.end - span.begin;
      const T* source = from + span.begin * stride;
      int64_t done = 0;
      for (; done + lanes <= length; done += lanes)
        sum_runs(weights, count, source + done, stride, line + done);
      if (done < length) {
        T last[lanes];
        sum_runs(weights, count, source + done, stride, last);
        std::copy_n(last, length - done, line + done);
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

/// Transposes `lanes` rows or columns, as 4 x 4 x 2. It overwrites `from`.
template <bool back, class T>
void transpose(T* from, T* to, int64_t count) {
  static_assert(lanes == 4 * 4 * 2);
  interleave<4, back>(from, to, count);
  interleave<4, back>(to, from, count);
  interleave<2, back>(from, to, count);
}

template <class T>
Tensor resized(Rows<T> from, Size2d whole, const Box& window, InterpolationMode interpolation) {
  const Size2d size = window.size;
  const Taps<T> across(from.width, whole.width, {window.left, window.left + size.width}, interpolation);
  const Taps<T> down(from.height, whole.height, {window.top, window.top + size.height}, interpolation);
  const int64_t channels = from.channels;
  from.data = from[down.inputs.begin] + across.inputs.begin * channels;
  from.height = down.inputs.end - down.inputs.begin;
  from.width = across.inputs.end - across.inputs.begin;

  const int64_t length = size.width * channels;
  const int64_t stride = ceil_div(length, lanes) * lanes;
  const int64_t strip_size = lanes * std::max(from.length(), stride);
  const int64_t height = ceil_div(from.height, lanes) * lanes;
  const Tensor scratch = allocate({2 * strip_size + height * stride}, dtype_of<T>, {});
  T* const strip = scratch.data<T>();
  T* const turned = strip + strip_size;
  T* const narrow = turned + strip_size;

  for (int64_t top = 0; top < from.height; top += lanes) {
    for (int64_t y = 0; y < lanes; ++y)
      std::copy_n(from[std::min(top + y, from.height - 1)], from.length(), strip + y * from.length());
    transpose<false>(strip, turned, lanes * from.length());
    sum_lines(across, turned, strip, lanes * channels);
    std::fill(strip + lanes * length, strip + lanes * stride, T{});
    transpose<true>(strip, narrow + top * stride, lanes * stride);
  }

  Tensor result = new_image(channels, size, dtype_of<T>);
  sum_lines(down, narrow, result.data<T>(), length);
  return result;
}

}  // namespace

Tensor resize(const Tensor& image, Size2d size, InterpolationMode interpolation) {
  return resize(image, size, {0, 0, size}, interpolation);
}

Tensor resize(const Tensor& image, Size2d size, const Box& window, InterpolationMode interpolation) {
  const Size2d from(image.size(1), image.size(2));
  if (from == size) return cut(image, window, {});
  if (image.dtype() == DType::uint8 && shrinks_down_first(from.height, from.width, size.height, size.width)) {
    const int64_t height = window.size.height;
    const Tensor rows =
        resize(image, {size.height, from.width}, {window.top, 0, {height, from.width}}, interpolation);
    return resize(rows, {height, size.width}, {0, window.left, window.size}, interpolation);
  }
  return visit_rows(image, [&](const auto& rows) { return resized(rows, size, window, interpolation); });
}

}  // namespace wick::data
