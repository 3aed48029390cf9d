// Packing float32 or bfloat16 elements into the panels that panel_product.h multiplies.
#pragma once

#include <vector>

#include "wick/ops/cpu/panel_product.h"
#include "wick/tensor/tensor.h"

namespace wick::cpu {

/// The lines that a sum of `depth` terms takes.
inline int64_t lines_for(int64_t depth, Words words) {
  return words == Words::floats ? depth : (depth + 1) / 2;
}

/// `words` rounded up to an odd number of cache lines, so that arrays this far apart use different sets.
inline int64_t staggered(int64_t words) { return (words + 31) / 32 * 32 + 16; }

/// Stands for a row of zeros, among the offsets of rows that are packed in pairs.
inline constexpr int64_t no_row = -1;

/// The sum runs across rows: term i is the elements of `from` that start at `rows[i] + column`.
void pack_rows(const Tensor& from, std::span<const int64_t> rows, int64_t column, const Panels& to);

/// The sum runs along rows: column j is the `depth` elements that start at `first + j * row_stride`.
void pack_columns(const Tensor& from, int64_t first, int64_t row_stride, int64_t depth, const Panels& to);

/// 0, step, 2 step and so on.
std::vector<int64_t> multiples(int64_t count, int64_t step);

/// A left side whose rows are the columns of packed panels reads panels of this width: one cache line.
inline constexpr int64_t left_width = 16;

/// Where each row of such a left side starts.
std::vector<int64_t> left_rows(int64_t count, int64_t panel_stride);

}  // namespace wick::cpu
