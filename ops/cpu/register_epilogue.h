// A FoldedEpilogue applied to sums that are still in AVX-512's registers. The stores of one tile then drain
// while the next is summed. The values are those of FoldedEpilogue::apply, bit for bit.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "wick/ops/cpu/folded_epilogue.h"
#include "wick/ops/cpu/panel_product.h"
#include "wick/ops/cpu/simd.h"

namespace wick::cpu {

/// The other activations need more registers than a tile leaves.
inline bool fits_registers(const FoldedEpilogue& epilogue) {
  const Activation activation = epilogue.activation;
  return supports(Feature::avx512) &&
         (activation == Activation::none || activation == Activation::relu ||
          activation == Activation::relu6 || activation == Activation::hardswish);
}

/// Ends a product of one panel, whose rows are the pixels from `pixel` on. It reads `c` if it accumulates,
/// and writes only the epilogue's result. The epilogue must fit the registers.
void multiply(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel, int64_t column);

#ifdef __x86_64__
/// Writes a tile that starts at `pixel` and `column`. Its last vector may reach beyond the channels.
template <int64_t rows, int64_t vectors>
[[gnu::target("avx512f")]] void write_tile(const FoldedEpilogue& epilogue,
                                           Simd<16>::Floats (&sums)[rows][vectors], int64_t pixel,
                                           int64_t column) {
  using Floats = Simd<16>::Floats;
  constexpr int64_t lanes = 16;
  const auto [scales, shifts, residual, activation, y, channels] = epilogue;
  const auto last =
      static_cast<__mmask16>((1U << std::min(lanes, channels - column - (vectors - 1) * lanes)) - 1);
  const int64_t first = pixel * channels + column;
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; ++v) {
    const __mmask16 mask = v + 1 == vectors ? last : 0xffff;
    const Floats scale = _mm512_maskz_loadu_ps(mask, scales + column + v * lanes);
    const Floats shift = _mm512_maskz_loadu_ps(mask, shifts + column + v * lanes);
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; ++i) sums[i][v] = _mm512_fmadd_ps(sums[i][v], scale, shift);
  }
  const Floats zero{};
  const Floats six = zero + 6;
#pragma GCC unroll 6
  for (int64_t i = 0; i < rows; ++i) {
    Floats(&row)[vectors] = sums[i];
    const int64_t at = first + i * channels;
    if (residual != nullptr) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v)
        row[v] += _mm512_maskz_loadu_ps(v + 1 == vectors ? last : 0xffff, residual + at + v * lanes);
    }
    if (activation == Activation::hardswish) {
#pragma GCC unroll 4
      for (Floats& x : row) {
        const Floats gate = x + 3 < zero ? zero : x + 3;
        x = x * (gate > six ? six : gate) / six;
      }
    } else if (activation != Activation::none) {
      // NaN fails both comparisons, and so passes.
#pragma GCC unroll 4
      for (Floats& x : row) x = x <= zero ? zero : x;
      if (activation == Activation::relu6) {
#pragma GCC unroll 4
        for (Floats& x : row) x = x > six ? six : x;
      }
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v)
      _mm512_mask_storeu_ps(y + at + v * lanes, v + 1 == vectors ? last : 0xffff, row[v]);
  }
}
#endif

}  // namespace wick::cpu
