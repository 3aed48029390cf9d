#include "wick/ops/cpu/short_product.h"

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"

namespace wick::cpu {
namespace {

constexpr int64_t longest_sum = 128;
constexpr int64_t highest_tile = 8;

#ifdef __x86_64__
using S = Simd<16>;

/// Some tiles from row `first` on. Before each, it fetches a share of what lies ahead.
template <int64_t rows, int64_t vectors>
[[gnu::flatten, gnu::noinline, gnu::target("fma,avx512f")]] void multiply_tiles(
    const PanelProduct& product, const FoldedEpilogue* epilogue, int64_t pixel, int64_t column, int64_t first,
    int64_t tiles) {
  const int64_t shares[] = {product.ahead[0].bytes / std::ssize(product.a_rows),
                            product.ahead[1].bytes / std::ssize(product.a_rows)};
  for (int64_t row = first; row < first + tiles * rows; row += rows) {
    for (size_t i = 0; i < 2; ++i)
      prefetch(reinterpret_cast<const void*>(product.ahead[i].address), rows * shares[i], row * shares[i]);
    const float* a[rows];
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
      a[i] = static_cast<const float*>(product.a) + product.a_rows[row + i];
      // Without this, GCC adds each stretch's offset to each row.
      asm("" : "+r"(a[i]));
    }
    S::Floats sums[rows][vectors];
    clear_tile(sums);
    const float* b = product.b.data;
    for (const Stretch& stretch : product.stretches) {
      int64_t k = stretch.a;
      const int64_t end = k + stretch.depth;
      do {
        S::Floats line[vectors];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v) S::load(line[v], b + v * S::lanes);
#pragma GCC unroll 8
        for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
          for (int64_t v = 0; v < vectors; ++v) sums[i][v] += a[i][k] * line[v];
        }
        b += vectors * S::lanes;
      } while (++k != end);
    }
    if (epilogue != nullptr) {
      write_tile(*epilogue, sums, pixel + row, column);
      continue;
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) {
      float* const to = static_cast<float*>(product.c) + product.c_rows[row + i];
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) S::store(to + v * S::lanes, sums[i][v]);
    }
  }
}

/// Tiles have one of two heights.
template <int64_t vectors, int64_t high = vectors < 4 ? highest_tile : 6>
void multiply_rows(const PanelProduct& product, const FoldedEpilogue* epilogue, int64_t pixel,
                   int64_t column) {
  const int64_t rows = std::ssize(product.a_rows);
  const int64_t tiles = ceil_div(rows, high);
  const int64_t low_tiles = tiles * high - rows;
  multiply_tiles<high, vectors>(product, epilogue, pixel, column, 0, tiles - low_tiles);
  if (low_tiles > 0)
    multiply_tiles<high - 1, vectors>(product, epilogue, pixel, column, (tiles - low_tiles) * high,
                                      low_tiles);
}
#endif

}  // namespace

bool is_short_product(int64_t rows, int64_t depth) {
  // From this number on, any rows are whole tiles of the two heights.
  return supports(Feature::avx512) && depth <= longest_sum && rows >= (highest_tile - 1) * (highest_tile - 2);
}

void multiply_short([[maybe_unused]] const PanelProduct& product,
                    [[maybe_unused]] const FoldedEpilogue* epilogue, [[maybe_unused]] int64_t pixel,
                    [[maybe_unused]] int64_t column) {
#ifdef __x86_64__
  switch (product.b.width / S::lanes) {
    case 4: return multiply_rows<4>(product, epilogue, pixel, column);
    case 3: return multiply_rows<3>(product, epilogue, pixel, column);
    case 2: return multiply_rows<2>(product, epilogue, pixel, column);
    default: return multiply_rows<1>(product, epilogue, pixel, column);
  }
#endif
}

}  // namespace wick::cpu
