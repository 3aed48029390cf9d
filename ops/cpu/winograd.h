// The transforms of Winograd's F(4 x 4, 3 x 3), which gets 16 results from 36 products in place of 144:
//   y = A' [(G w G') . (B' x B)] A
// Each of the 36 positions is a matrix product over channels. Its points are 0, ±5/8, ±3/2 and infinity,
// which round less than the usual 0, ±1 and ±2. All arithmetic is float32.
#pragma once

#include "wick/ops/cpu/panels.h"
#include "wick/ops/kernels/conv.h"

namespace wick::cpu::winograd {

inline constexpr int64_t outputs = 4;
inline constexpr int64_t inputs = 6;
inline constexpr int64_t positions = inputs * inputs;
inline constexpr int64_t taps = 9;

/// Results of `rows` x `columns`, cut into tiles that are numbered image by image and row by row.
struct Tiling {
  Tiling(int64_t batch, int64_t rows, int64_t columns)
      : down((rows + outputs - 1) / outputs),
        across((columns + outputs - 1) / outputs),
        count(batch * down * across) {}

  int64_t down;
  int64_t across;
  int64_t count;
};

/// Some tiles of an image, which has `top` rows and `left` columns of padding before it.
struct Tiles {
  const Tensor& image;
  const Tiling& tiling;
  Span span;
  int64_t first_channel = 0;
  int64_t top = 0;
  int64_t left = 0;
};

/// Panels for each position, `position_stride` words apart. A line is a tile.
struct Transformed {
  Panels panels;
  int64_t position_stride;

  float* at(int64_t position) const { return panels.data + position * position_stride; }
};

/// B' x B.
void transform_inputs(const Tiles& from, const Transformed& to);
/// A y A', for the gradient of the result.
void transform_gradients(const Tiles& from, const Transformed& to);
/// A' m A + bias, or that added to the image. `from` is one panel, and `bias` is its own or null.
void write_results(const Transformed& from, const float* bias, bool accumulate, const Tiles& to);

/// One row of G w G', which is 6 positions, for `count` words. The 9 taps are `tap_stride` words apart.
void transform_filters(const float* from, int64_t tap_stride, int64_t count, int64_t row,
                       const Transformed& to);
/// G' m G, or that added to `to`. `from` is one panel with a line for each filter, and `to` is those
/// filters, channels-last, from the panel's first channel on.
void write_filters(const Transformed& from, int64_t filters, int64_t channels, bool accumulate, float* to);

}  // namespace wick::cpu::winograd
