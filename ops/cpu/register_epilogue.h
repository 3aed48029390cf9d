// A FoldedEpilogue applied to sums that are still in AVX-512's registers. The stores of one tile then drain
// while the next is summed. The values are those of FoldedEpilogue::apply, bit for bit.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "wick/ops/cpu/float_formulas.h"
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

/// A depthwise convolution's tiles are smaller, and leave room for SiLU.
inline bool fits_small_tiles(const FoldedEpilogue& epilogue) {
  return fits_registers(epilogue) || (supports(Feature::avx512) && epilogue.activation == Activation::silu);
}

/// Ends a product of one panel, whose rows are the pixels from `pixel` on. It reads `c` if it accumulates,
/// and writes only the epilogue's result. The epilogue must fit the registers.
void multiply(const PanelProduct& product, const FoldedEpilogue& epilogue, int64_t pixel, int64_t column);

/// For `= {}`, GCC may clear the tile in memory as well as in the registers.
template <class Floats, int64_t rows, int64_t vectors>
[[gnu::always_inline]] inline void clear_tile(Floats (&sums)[rows][vectors]) {
#pragma GCC unroll 32
  for (int64_t n = 0; n < rows * vectors; ++n) sums[n / vectors][n % vectors] = Floats{};
}

#ifdef __x86_64__
/// The compiler computes the values that pass through this in the order of the calls.
[[gnu::always_inline, gnu::target("avx512f")]] inline Simd<16>::Floats in_order(Simd<16>::Floats value) {
  asm volatile("" : "+v"(value));
  return value;
}

/// Each step is taken for several vectors in turn, since one vector's steps wait for each other.
template <int64_t first = 0, int64_t rows, int64_t vectors>
[[gnu::always_inline, gnu::target("avx512f")]] inline void apply_silu(
    Simd<16>::Floats (&sums)[rows][vectors]) {
  using S = Simd<16>;
  using D = LogisticDenominator;
  constexpr size_t terms = std::size(D::fit);
  constexpr int64_t count = std::min<int64_t>(vectors == 1 ? 7 : 4, rows * vectors - first);
  S::Floats rounded[count], r[count], power[count];
#pragma GCC unroll 7
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = reinterpret_cast<__m512i>(sums[(first + i) / vectors][(first + i) % vectors]);
    const __m512i above =
        _mm512_maskz_min_epu32(0xffff, bits, _mm512_set1_epi32(static_cast<int32_t>(D::lowest)));
    const auto within =
        reinterpret_cast<S::Floats>(_mm512_maskz_min_epi32(0xffff, above, _mm512_set1_epi32(D::highest)));
    rounded[i] = within * D::factor + D::rounder;
    r[i] = in_order(within * D::factor - (rounded[i] - D::rounder));
    power[i] = _mm512_set1_ps(D::fit[0]);
  }
#pragma GCC unroll 5
  for (size_t step = 1; step < terms; ++step) {
#pragma GCC unroll 7
    for (int64_t i = 0; i < count; ++i) {
      power[i] = in_order(power[i] * r[i] + D::fit[step]);
    }
  }
#pragma GCC unroll 7
  for (int64_t i = 0; i < count; ++i) {
    S::Floats& x = sums[(first + i) / vectors][(first + i) % vectors];
    x /= power[i] * reinterpret_cast<S::Floats>(reinterpret_cast<S::Bits>(rounded[i]) << 23U) + 1;
  }
  if constexpr (first + count < rows * vectors) apply_silu<first + count>(sums);
}

/// Writes a tile that starts at `pixel` and `column`. Its last vector may reach beyond the channels.
template <bool is_small = false, int64_t rows, int64_t vectors>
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
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; ++i) sums[i][v] = _mm512_fmadd_ps(sums[i][v], scale, shift);
  }
  if (residual != nullptr) {
#pragma GCC unroll 32
    for (int64_t n = 0; n < rows * vectors; ++n) {
      const int64_t i = n / vectors, v = n % vectors;
      sums[i][v] += _mm512_maskz_loadu_ps(v + 1 == vectors ? last : 0xffff,
                                          residual + first + i * channels + v * lanes);
    }
  }
  // A maximum or minimum passes on a NaN in its second operand. The unmasked ones draw a warning from GCC 12.
  const Floats zero{};
  const Floats six = zero + 6;
  if (is_small && activation == Activation::silu) {
    apply_silu(sums);
  } else if (activation == Activation::hardswish) {
#pragma GCC unroll 32
    for (int64_t n = 0; n < rows * vectors; ++n) {
      Floats& x = sums[n / vectors][n % vectors];
      x = x * _mm512_maskz_min_ps(0xffff, six, _mm512_maskz_max_ps(0xffff, zero, x + 3)) / six;
    }
  } else if (activation != Activation::none) {
#pragma GCC unroll 32
    for (int64_t n = 0; n < rows * vectors; ++n) {
      Floats& x = sums[n / vectors][n % vectors];
      x = _mm512_maskz_max_ps(0xffff, zero, x);
    }
    if (activation == Activation::relu6) {
#pragma GCC unroll 32
      for (int64_t n = 0; n < rows * vectors; ++n) {
        Floats& x = sums[n / vectors][n % vectors];
        x = _mm512_maskz_min_ps(0xffff, six, x);
      }
    }
  }
  float* row = y + first;
#pragma GCC unroll 8
  for (int64_t i = 0; i < rows; ++i, row += channels) {
    // Without this, GCC keeps each address, and runs out of registers.
    asm("" : "+r"(row));
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; ++v)
      _mm512_mask_storeu_ps(row + v * lanes, v + 1 == vectors ? last : 0xffff, sums[i][v]);
  }
}
#endif

}  // namespace wick::cpu
