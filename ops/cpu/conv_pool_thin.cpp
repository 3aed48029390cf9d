// A first layer and its pooling over windows of 2 x 2. Vectors run over the filters, and a window's four
// results never leave the registers.
#include <cmath>
#include <cstring>

#include "wick/ops/cpu/conv_pool.h"
#include "wick/ops/cpu/lanes.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/ops/cpu/widened.h"
#include "wick/tensor/creation.h"

namespace wick::cpu::conv_pool {
namespace {

constexpr int64_t corners = 4;

/// Room for so many floats in whole pairs of vectors.
int64_t in_pairs(int64_t count) { return ceil_div(count, 2 * most_lanes) * 2 * most_lanes; }

/// Each image's rows of windows, cut into bands. A band's input is written out with its padding, as floats.
struct Bands {
  Bands(const Shapes& shapes, int64_t most_results)
      : conv(shapes.conv),
        pool(shapes.pool),
        count(ceil_div(pool.rows.out,
                       std::max<int64_t>(most_results / (pool.columns.out * conv.out_channels), 1))) {}

  Span rows_of(int64_t band) const { return piece(pool.rows.out, count, band % count); }
  int64_t input_rows(int64_t rows) const { return reach(conv.rows, reach(pool.rows, rows)); }
  int64_t padded_words() const { return staggered(input_rows(ceil_div(pool.rows.out, count)) * line); }

  /// Where the band starts in the pooled tensor.
  int64_t first_result(int64_t band) const {
    return (band / count * pool.rows.out + rows_of(band).begin) * pool.columns.out * conv.out_channels;
  }

  template <class T>
  [[gnu::always_inline]] void pad(const T* x, int64_t band, float* padded) const {
    const int64_t inside = conv.columns.in * conv.in_channels;
    const int64_t top = conv.rows.source(rows_of(band).begin * pool.rows.stride, 0);
    const int64_t rows = input_rows(length(rows_of(band)));
    std::fill_n(padded, rows * line, 0);
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + rows, conv.rows.in); ++row) {
      std::copy_n(x + (band / count * conv.rows.in + row) * inside, inside,
                  padded + (row - top) * line + conv.columns.padding * conv.in_channels);
    }
  }

  /// Calls `body(result, patches)` for each window of a band, with the patch of each of its corners.
  template <class Body>
  [[gnu::always_inline]] void for_each_window(int64_t rows, const float* padded, const Body& body) const {
    const int64_t down = conv.rows.stride * line;
    const int64_t across = conv.columns.stride * conv.in_channels;
    for (int64_t row = 0, result = 0; row < rows; ++row) {
      const float* patch = padded + row * pool.rows.stride * down;
      for (int64_t column = 0; column < pool.columns.out; ++column) {
        body(result, std::array{patch, patch + across, patch + down, patch + down + across});
        patch += pool.columns.stride * across;
        result += conv.out_channels;
      }
    }
  }

  ConvShape conv;
  PoolShape pool;
  /// The bands of one image.
  int64_t count;
  int64_t line = (conv.columns.in + 2 * conv.columns.padding) * conv.in_channels;
};

using Patches = std::array<const float*, corners>;

/// The filters as [tap and channel, filter], and then the bias.
Tensor pack_filters(const Tensor& weight, const Tensor& bias) {
  const int64_t filters = weight.size(0);
  const int64_t terms = taps * weight.size(1);
  Tensor result = zeros({terms + 1, in_pairs(filters)}, {DType::float32});
  float* const lines = elements<float>(result);
  const Tensor wide = widened(weight);
  const float* const from = elements<float>(wide);
  for (int64_t k = 0; k < filters; ++k) {
    for (int64_t term = 0; term < terms; ++term) lines[term * result.size(1) + k] = from[k * terms + term];
  }
  if (bias.defined()) std::copy_n(elements<float>(widened(bias)), filters, lines + terms * result.size(1));
  return result;
}

/// Pools two vectors of results as MaxPoolKernels does, after rounding them as storing them would.
template <class L, class T>
[[gnu::always_inline]] inline void pool_corners(const L& lanes, const typename L::Vector (&sums)[corners][2],
                                                bool relu, T* y, uint8_t* choices) {
  constexpr int64_t count = 2 * L::count;
  T results[corners][count];
#pragma GCC unroll 8
  for (int64_t i = 0; i < 2 * corners; ++i)
    lanes.store(results[i / 2] + i % 2 * L::count, sums[i / 2][i % 2]);
  float maxima[count];
  int32_t winners[count];
  const float lowest = relu ? 0 : -INFINITY;
  const int32_t first = relu ? no_winner : 0;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    float best = lowest;
    int32_t winner = first;
#pragma GCC unroll 4
    for (int32_t corner = 0; corner < corners; ++corner) {
      const float value = results[corner][i];
      const bool wins = value > best || std::isnan(value);
      best = wins ? value : best;
      winner = wins ? corner : winner;
    }
    maxima[i] = best;
    winners[i] = winner;
  }
  for (int64_t i = 0; i < count; i += L::count) {
    typename L::Vector values;
    lanes.load(values, maxima + i);
    lanes.store(y + i, values);
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) choices[i] = static_cast<uint8_t>(winners[i]);
}

template <class T>
void pool_band(const Bands& bands, int64_t band, const T* x, const Tensor& filters, bool relu, T* y,
               uint8_t* choices, float* padded) {
  with_lanes<T>([=, lines = elements<float>(filters),
                 pitch = filters.size(1)]<class L>(const L& lanes) __attribute__((always_inline)) {
    const int64_t run = side * bands.conv.in_channels;
    const int64_t count = bands.conv.out_channels;
    bands.pad(x, band, padded);
    const auto window = [&](int64_t result, const Patches& patches) __attribute__((always_inline)) {
      for (int64_t k = 0; k < count; k += 2 * L::count) {
        typename L::Vector sums[corners][2];
#pragma GCC unroll 8
        for (int64_t i = 0; i < 2 * corners; ++i)
          lanes.load(sums[i / 2][i % 2], lines + side * run * pitch + k + i % 2 * L::count);
        const float* line = lines + k;
        for (int64_t row = 0; row < side; ++row) {
          for (int64_t term = row * bands.line; term < row * bands.line + run; ++term, line += pitch) {
            typename L::Vector filter[2];
            lanes.load(filter[0], line);
            lanes.load(filter[1], line + L::count);
#pragma GCC unroll 8
            for (int64_t i = 0; i < 2 * corners; ++i)
              sums[i / 2][i % 2] += patches[i / 2][term] * filter[i % 2];
          }
        }
        prefetch(y + result + k, 2 * L::count * sizeof(T));
        prefetch(choices + result + k, 1);
        const bool is_whole = k + 2 * L::count <= count;
        T last_values[2 * L::count];
        uint8_t last_choices[2 * L::count];
        pool_corners(lanes, sums, relu, is_whole ? y + result + k : last_values,
                     is_whole ? choices + result + k : last_choices);
        if (is_whole) continue;
        std::copy_n(last_values, count - k, y + result + k);
        std::copy_n(last_choices, count - k, choices + result + k);
      }
    };
    bands.for_each_window(length(bands.rows_of(band)), padded, window);
  });
}

template <class T>
void pool_all(const Bands& bands, const Tensor& x, const Tensor& filters, bool relu, const Tensor& y,
              const Tensor& choices) {
  for_each_task(workers_for(bands.conv), bands.conv.batch * bands.count, [&](int64_t band) {
    const int64_t first = bands.first_result(band);
    pool_band(bands, band, elements<T>(x), filters, relu, elements<T>(y) + first,
              elements<uint8_t>(choices) + first, thread_scratch(bands.padded_words()));
  });
}

/// A worker's memory.
struct Room {
  float* padded;
  /// The gradient of each corner, `corner_words` apart.
  float* unpooled;
  int64_t corner_words;
  /// [tap and channel, filter], with lines `pitch` apart.
  float* sums;
  int64_t pitch;
};

template <class T>
void add_band(const Bands& bands, int64_t band, const T* grad, const uint8_t* choices, const T* x,
              const Room& room) {
  with_wide_simd([=]<class S>(S) {
    const int64_t channels = bands.conv.in_channels;
    const int64_t rows = length(bands.rows_of(band));
    const int64_t count = rows * bands.pool.columns.out * bands.conv.out_channels;
    bands.pad(x, band, room.padded);
    for (int64_t corner = 0; corner < corners; ++corner) {
      float* const unpooled = room.unpooled + corner * room.corner_words;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const float term = grad[i];
        unpooled[i] = choices[i] == static_cast<uint8_t>(corner) ? term : 0;
      }
    }
    // The lanes beyond the last filter sum other gradients, and are never read.
    constexpr int64_t vectors = S::lanes == 16 ? 2 : 1;
    for (int64_t k = 0; k < bands.conv.out_channels; k += vectors * S::lanes) {
      for (int64_t c = 0; c < channels; ++c) {
        typename S::Floats sums[taps][vectors];
        clear_tile(sums);
        const auto window = [&](int64_t result, const Patches& patches) __attribute__((always_inline)) {
          prefetch(grad + result + k, vectors * S::lanes * sizeof(T), count * sizeof(T));
          prefetch(choices + result + k, 1, count);
#pragma GCC unroll 4
          for (int64_t corner = 0; corner < corners; ++corner) {
            typename S::Floats terms[vectors];
#pragma GCC unroll 2
            for (int64_t v = 0; v < vectors; ++v)
              S::load(terms[v], room.unpooled + corner * room.corner_words + result + k + v * S::lanes);
#pragma GCC unroll 18
            for (int64_t i = 0; i < taps * vectors; ++i) {
              const int64_t tap = i / vectors;
              sums[tap][i % vectors] +=
                  patches[corner][tap / side * bands.line + tap % side * channels] * terms[i % vectors];
            }
          }
        };
        bands.for_each_window(rows, room.padded + c, window);
#pragma GCC unroll 18
        for (int64_t i = 0; i < taps * vectors; ++i) {
          S::store_or_add(room.sums + (i / vectors * channels + c) * room.pitch + k + i % vectors * S::lanes,
                          sums[i / vectors][i % vectors], true);
        }
      }
    }
  });
}

template <class T>
void sum_bands(const Bands& bands, const Tensor& grad, const Tensor& choices, const Tensor& x,
               const GradOut& out) {
  const ConvShape& conv = bands.conv;
  const int64_t terms = taps * conv.in_channels;
  const int64_t pitch = in_pairs(conv.out_channels);
  const int64_t corner_words =
      staggered(ceil_div(bands.pool.rows.out, bands.count) * bands.pool.columns.out * pitch);
  const int64_t words = bands.padded_words() + corners * corner_words + terms * pitch;
  const int64_t parts = std::min(workers_for(conv), conv.batch * bands.count);
  const PartialSums totals(out, parts);
  for_each_worker(parts, words, [&](int64_t part, float* scratch) {
    std::fill_n(scratch, words, 0);
    const Room room{scratch, scratch + bands.padded_words(), corner_words, scratch + words - terms * pitch,
                    pitch};
    const Span own = piece(conv.batch * bands.count, parts, part);
    for (int64_t band = own.begin; band < own.end; ++band) {
      const int64_t first = bands.first_result(band);
      add_band(bands, band, elements<T>(grad) + first, elements<uint8_t>(choices) + first, elements<T>(x),
               room);
    }
    float* const total = totals.of(part);
    for (int64_t i = 0; i < conv.out_channels * terms; ++i)
      total[i] = room.sums[i % terms * pitch + i / terms] + (totals.starts_full(part) ? total[i] : 0);
  });
  totals.finish();
}

}  // namespace

void thin_forward(const Shapes& shapes, const Tensor& x, const Tensor& weight, const Tensor& bias, bool relu,
                  const Tensor& y, const Tensor& choices) {
  (x.dtype() == DType::float32 ? pool_all<float> : pool_all<BFloat16>)(Bands(shapes, 16384), x,
                                                                       pack_filters(weight, bias), relu, y,
                                                                       choices);
}

void thin_weight_gradient(const Shapes& shapes, const Tensor& grad, const Tensor& choices, const Tensor& x,
                          const GradOut& out) {
  // The four gradients of a band fit the first-level cache.
  (x.dtype() == DType::float32 ? sum_bands<float> : sum_bands<BFloat16>)(Bands(shapes, 1536), grad, choices,
                                                                         x, out);
}

}  // namespace wick::cpu::conv_pool
