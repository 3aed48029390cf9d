#include "wick/ops/cpu/short_product.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/register_epilogue.h"

namespace wick::cpu {
namespace {

constexpr int64_t longest_sum = 128;
constexpr int64_t highest_tile = 8;
constexpr int64_t pair_tile = 6;

#ifdef __x86_64__
using S = Simd<16>;

template <size_t rows, size_t vectors>
[[gnu::always_inline]] inline void start_tile(S::Floats (&sums)[rows][vectors], const float* bias) {
#pragma GCC unroll 4
  for (size_t v = 0; v < vectors; ++v) {
    S::Floats start{};
    if (bias != nullptr) S::load(start, bias + v * S::lanes);
#pragma GCC unroll 8
    for (size_t i = 0; i < rows; ++i) sums[i][v] = start;
  }
}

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
    start_tile(sums, product.bias);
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

/// The last tile overlaps the one before it. Two vectors are rounded at a time, to fill a cache line.
template <int64_t vectors>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512bf16")]] void multiply_pairs(
    const PanelProduct& product) {
  const int64_t rows = std::ssize(product.a_rows);
  const int64_t share = product.ahead[0].bytes / rows;
  const int64_t end = product.stretches[0].depth * product.a_step;
  for (int64_t next = 0; next < rows; next += pair_tile) {
    const int64_t row = std::min(next, rows - pair_tile);
    prefetch(reinterpret_cast<const void*>(product.ahead[0].address), pair_tile * share, row * share);
    const float* a[pair_tile];
#pragma GCC unroll 6
    for (int64_t i = 0; i < pair_tile; ++i)
      a[i] = static_cast<const float*>(product.a) + product.a_rows[row + i];
    S::Floats sums[pair_tile][vectors];
    start_tile(sums, product.bias);
    const float* b = product.b.data;
    int64_t k = 0;
    do {
      S::Floats line[vectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) S::load(line[v], b + v * S::lanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < pair_tile; ++i) {
        int32_t word = 0;
        std::memcpy(&word, a[i] + k, sizeof word);
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v)
          sums[i][v] = _mm512_dpbf16_ps(sums[i][v], reinterpret_cast<__m512bh>(line[v]),
                                        reinterpret_cast<__m512bh>(_mm512_set1_epi32(word)));
      }
      b += vectors * S::lanes;
      k += product.a_step;
    } while (k != end);
#pragma GCC unroll 6
    for (int64_t i = 0; i < pair_tile; ++i) {
      BFloat16* const to = static_cast<BFloat16*>(product.c) + product.c_rows[row + i];
#pragma GCC unroll 2
      for (int64_t v = 0; v < vectors; v += 2)
        _mm512_storeu_si512(to + v * S::lanes,
                            reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(sums[i][v + 1], sums[i][v])));
    }
  }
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

bool is_short_in_pairs(const PanelProduct& product) {
  const Panels& b = product.b;
  return b.words == Words::bfloat16_pairs && b.count == 1 && b.missing == 0 && b.width % 32 == 0 &&
         product.stretches[0].depth <= longest_sum && std::ssize(product.a_rows) >= pair_tile;
}

void multiply_short_in_pairs([[maybe_unused]] const PanelProduct& product) {
#ifdef __x86_64__
  product.b.width == 4 * S::lanes ? multiply_pairs<4>(product) : multiply_pairs<2>(product);
#endif
}

}  // namespace wick::cpu
