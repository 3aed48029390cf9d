// The matrix product behind the emulated convolutions and cuBLASLt.
#pragma once

#include <cstdint>

namespace emulator {

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  float at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// c[rows, columns] += a[rows, depth] * b[depth, columns]. The rows of c are `c_stride` apart.
void multiply_add(Matrix a, Matrix b, float* c, int64_t c_stride, int64_t rows, int64_t depth,
                  int64_t columns);

}  // namespace emulator
