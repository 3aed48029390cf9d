// Tiled, since whole recipes run on it. Each stretch of the depth is summed by itself, which also keeps the
// rounding of long sums small.
#include "tests/cuda_emulator/libraries/product.h"

#include <algorithm>

#ifdef __x86_64__
#define FOR_EACH_CPU gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")
#else
#define FOR_EACH_CPU
#endif

namespace emulator {
namespace {

constexpr int64_t tile_rows = 4;
constexpr int64_t tile_columns = 32;
constexpr int64_t stretch = 128;

using Panel = float[stretch][tile_columns];

[[FOR_EACH_CPU]] void add_panel(Matrix a, const Panel& b, float* c, int64_t c_stride, int64_t rows,
                                int64_t depth, int64_t columns) {
  for (int64_t first = 0; first < rows; first += tile_rows) {
    const float* from[tile_rows];
    for (int64_t i = 0; i < tile_rows; ++i)
      from[i] = a.data + (first + i < rows ? first + i : first) * a.row_stride;
    float sums[tile_rows][tile_columns] = {};
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < tile_rows; ++i) {
        const float factor = from[i][k * a.column_stride];
        for (int64_t j = 0; j < tile_columns; ++j) sums[i][j] += factor * b[k][j];
      }
    }
    for (int64_t i = 0; i < tile_rows && first + i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) c[(first + i) * c_stride + j] += sums[i][j];
    }
  }
}

}  // namespace

void multiply_add(Matrix a, Matrix b, float* c, int64_t c_stride, int64_t rows, int64_t depth,
                  int64_t columns) {
  alignas(64) Panel panel = {};
  for (int64_t start = 0; start < depth; start += stretch) {
    const int64_t length = std::min(stretch, depth - start);
    const Matrix part{a.data + start * a.column_stride, a.row_stride, a.column_stride};
    for (int64_t column = 0; column < columns; column += tile_columns) {
      const int64_t width = std::min(tile_columns, columns - column);
      for (int64_t k = 0; k < length; ++k) {
        for (int64_t j = 0; j < width; ++j) panel[k][j] = b.at(start + k, column + j);
      }
      add_panel(part, panel, c + column, c_stride, rows, length, width);
    }
  }
}

}  // namespace emulator
