// Small matrices that stay in one thread's cache, and their way from and to a tensor.
#pragma once

#include <vector>

#include "wick/tensor/element_types.h"

namespace wick::cpu {

/// Rows are padded to a multiple of this many elements, so that a loop over one needs no remainder.
inline constexpr int64_t tile_lanes = 16;

constexpr int64_t whole_lanes(int64_t count) { return ceil_div(count, tile_lanes) * tile_lanes; }

/// A matrix within a tensor. It is undefined if `data` is null.
struct StridedRows {
  bool defined() const { return data != nullptr; }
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
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t pitch() const { return pitch_; }
  T* row(int64_t index) const { return data_ + index * pitch_; }

  /// It leaves any values, and never gives memory back.
  void resize(int64_t rows, int64_t columns);
  void fill(T value);
  void load(const StridedRows& from, int64_t rows, int64_t columns, T padding = 0);
  /// As load(), for a tile that is only read. Rows that need no change stay where they lie.
  void borrow(const StridedRows& from, int64_t rows, int64_t columns);
  /// Each row is multiplied by `scale`, and by its own factor if there are any.
  void store(const StridedRows& to, T scale = 1, const T* factors = nullptr) const;
  /// `sums` are of the type T.
  void add_to(const StridedRows& sums) const;

 private:
  struct alignas(64) Lanes {
    T values[tile_lanes];
  };

  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t pitch_ = 0;
  std::vector<Lanes> memory_;
  T* data_ = nullptr;
};

}  // namespace wick::cpu
