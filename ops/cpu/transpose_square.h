// Transposing a square of vectors in registers.
#pragma once

#include <utility>

#include "wick/ops/cpu/simd.h"

namespace wick::cpu {

/// Takes lanes of `a` and `b` in turn, from their lane `first` on. GCC 11 has only the builtin that Clang
/// lacks.
template <class S, int first, int... i>
[[gnu::always_inline]] inline void interleave(typename S::Floats& to, const typename S::Floats& a,
                                              const typename S::Floats& b,
                                              std::integer_sequence<int, i...> /*lanes*/) {
#ifdef __clang__
  to = __builtin_shufflevector(a, b, (first + i / 2 + i % 2 * S::lanes)...);
#else
  to = __builtin_shuffle(a, b, typename S::Integers{(first + i / 2 + i % 2 * S::lanes)...});
#endif
}

/// Interleaving the two halves of a square, once for each bit of an index, swaps rows and columns.
template <class S>
[[gnu::always_inline]] inline void transpose_square(typename S::Floats (&square)[S::lanes]) {
  constexpr int half = S::lanes / 2;
  constexpr auto lanes = std::make_integer_sequence<int, S::lanes>();
#pragma GCC unroll 4
  for (int64_t size = 1; size < S::lanes; size *= 2) {
    typename S::Floats next[S::lanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < half; ++i) {
      interleave<S, 0>(next[2 * i], square[i], square[half + i], lanes);
      interleave<S, half>(next[2 * i + 1], square[i], square[half + i], lanes);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < S::lanes; ++i) square[i] = next[i];
  }
}

}  // namespace wick::cpu
