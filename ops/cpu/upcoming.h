// Fetching the matrices that later work reads or writes. Their rows lie too far apart for the processor to
// foresee, so products ask for a few at a time between their multiplications.
#pragma once

#include <array>

#include "wick/ops/cpu/tile.h"

namespace wick::cpu {

class Upcoming {
 public:
  /// Forgets the matrices. The next ones are to arrive in the course of so many multiplications.
  void start(int64_t multiplications) {
    count_ = 0;
    per_multiplication_ = 1 / static_cast<float>(multiplications);
    rate_ = 0;
    credit_ = 0;
  }

  /// What is added last is fetched first. An undefined matrix is left out.
  void add(const StridedRows& matrix, int64_t rows, int64_t columns) {
    if (!matrix.defined() || matrix.column_stride != 1) return;
    const int64_t size = element_size(matrix.dtype);
    matrices_.at(count_++) = {matrix.data, matrix.row_stride * size, columns * size, rows};
    rate_ += static_cast<float>(rows * columns * size) * per_multiplication_;
  }

  /// The bytes that are due in so many multiplications.
  int64_t share_of(int64_t multiplications) const {
    return static_cast<int64_t>(rate_ * static_cast<float>(multiplications)) + 1;
  }

  [[gnu::always_inline]] void fetch(int64_t bytes) {
    for (credit_ += bytes; credit_ > 0 && count_ > 0;) {
      Rows& rows = matrices_[count_ - 1];
      for (int64_t i = 0; i < rows.bytes; i += 64) __builtin_prefetch(rows.next + i, 0, 2);
      credit_ -= rows.bytes;
      if (--rows.left > 0) {
        rows.next += rows.stride;
      } else {
        --count_;
      }
    }
  }

 private:
  struct Rows {
    const std::byte* next;
    int64_t stride;
    int64_t bytes;
    int64_t left;
  };

  std::array<Rows, 8> matrices_{};
  size_t count_ = 0;
  float per_multiplication_ = 0;
  float rate_ = 0;
  int64_t credit_ = 0;
};

}  // namespace wick::cpu
