// Small matrices that stay in one thread's cache, and their products.
#pragma once

#include <vector>

#include "wick/tensor/element_types.h"

namespace wick::cpu {

/// Rows are padded to a multiple of this many elements, so that a loop over one needs no remainder.
inline constexpr int64_t tile_lanes = 16;

constexpr int64_t whole_lanes(int64_t count) { return ceil_div(count, tile_lanes) * tile_lanes; }

/// A matrix within a tensor.
struct StridedRows {
  /// The part that starts at this element.
  StridedRows from(int64_t row, int64_t column = 0) const {
    return {data + (row * row_stride + column * column_stride) * element_size(dtype), dtype, row_stride,
            column_stride};
  }

  std::byte* data;
  DType dtype;
  int64_t row_stride;
  int64_t column_stride;
};

/// T is float or double. A tile of floats also loads and stores bfloat16. No size may be 0.
template <class T>
class Tile {
 public:
  /// It starts as zeros, in the largest size that it can take.
  Tile(int64_t rows, int64_t columns);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  T* row(int64_t index) const { return data_ + index * pitch_; }
  void resize(int64_t rows, int64_t columns) {
    rows_ = rows;
    columns_ = columns;
  }

  /// Takes so many rows of `from`, times `scale`.
  void load(const StridedRows& from, int64_t rows, T scale = 1);
  void store(const StridedRows& to, T scale = 1) const;
  void set_transpose(const Tile& other);
  void set_product(const Tile& a, const Tile& b);
  /// Writes a b to the rows from `first_row` on, or adds it to them.
  void put_product(int64_t first_row, const Tile& a, const Tile& b, bool accumulate);
  /// The same for a' b and all rows.
  void put_transposed_product(const Tile& a, const Tile& b, bool accumulate);

 private:
  void multiply(int64_t first_row, const Tile& a, bool transposes_a, const Tile& b, bool accumulate);

  int64_t rows_;
  int64_t columns_;
  int64_t pitch_;
  Tensor memory_;
  T* data_;
  /// Where each row and each column starts, as a panel product is told.
  std::vector<int64_t> row_starts_;
  std::vector<int64_t> column_starts_;
};

}  // namespace wick::cpu
