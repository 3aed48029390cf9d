// The transforms of Winograd's F(4 x 4, 3 x 3), which gets 16 results from 36 products in place of 144, and
// of F(6 x 6, 3 x 3), which gets 36 from 64:
//   y = A' [(G w G') . (B' x B)] A
// Each position of the bracket is a matrix product over channels. All arithmetic is float32.
#pragma once

#include "wick/ops/cpu/panels.h"
#include "wick/ops/kernels/conv.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::cpu::winograd {

inline constexpr int64_t taps = 9;
inline constexpr int64_t small_tile = 4;
/// Only bfloat16 images use the large tile, since their own rounding hides its greater error.
inline constexpr int64_t large_tile = 6;

/// The square tiles of what a pass writes, numbered image by image and row by row. For the weight gradient,
/// they are the tiles of the result's gradient.
struct Tiling {
  Tiling(const ConvShape& shape, ConvPass pass, int64_t side)
      : outputs(side),
        down(ceil_div(pass == ConvPass::input_gradient ? shape.rows.in : shape.rows.out, side)),
        across(ceil_div(pass == ConvPass::input_gradient ? shape.columns.in : shape.columns.out, side)),
        count(shape.batch * down * across) {}

  int64_t outputs;
  int64_t inputs = outputs + 2;
  int64_t positions = inputs * inputs;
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

/// One row of G w G', for `count` words. The 9 taps are `tap_stride` words apart.
void transform_filters(const Tiling& tiling, const float* from, int64_t tap_stride, int64_t count,
                       int64_t row, const Transformed& to);
/// G' m G, or that added to `to`. `from` is one panel with a line for each filter, and `to` is those
/// filters, channels-last, from the panel's first channel on.
void write_filters(const Tiling& tiling, const Transformed& from, int64_t filters, int64_t channels,
                   bool accumulate, float* to);

}  // namespace wick::cpu::winograd
