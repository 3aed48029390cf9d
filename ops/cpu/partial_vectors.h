// Loading and storing only the first lanes of a vector, at the end of a row.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>

#include "wick/ops/cpu/simd.h"

namespace wick::cpu {

/// `count` is from 1 to the number of lanes. A load leaves zeros in the other lanes.
template <class S>
struct Partial {
  template <class T>
  [[gnu::always_inline]] static void load(typename S::Floats& to, const T* from, int64_t count) {
    if (count == S::lanes) return S::load(to, from);
    T values[S::lanes] = {};
    std::copy_n(from, count, values);
    S::load(to, values);
  }

  template <class T>
  [[gnu::always_inline]] static void store(T* to, const typename S::Floats& from, int64_t count) {
    if (count == S::lanes) return S::store(to, from);
    T values[S::lanes];
    S::store(values, from);
    std::copy_n(values, count, to);
  }
};

#ifdef __x86_64__
template <>
struct Partial<Simd<16>> {
  using Floats = Simd<16>::Floats;

  [[gnu::target("avx512f")]] static void load(Floats& to, const float* from, int64_t count) {
    to = _mm512_maskz_loadu_ps(first_lanes(count), from);
  }

  [[gnu::target("avx512f,avx512vl,avx512bw")]] static void load(Floats& to, const BFloat16* from,
                                                                int64_t count) {
    const __m256i halves = _mm256_maskz_loadu_epi16(first_lanes(count), from);
    to = reinterpret_cast<Floats>(
        reinterpret_cast<Simd<16>::Bits>(_mm512_maskz_cvtepu16_epi32(0xffff, halves)) << 16);
  }

  [[gnu::target("avx512f")]] static void store(float* to, const Floats& from, int64_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), from);
  }

  [[gnu::target("avx512f,avx512vl,avx512bw")]] static void store(BFloat16* to, const Floats& from,
                                                                 int64_t count) {
    __m256i halves;
    Simd<16>::store(reinterpret_cast<BFloat16*>(&halves), from);
    _mm256_mask_storeu_epi16(to, first_lanes(count), halves);
  }

  [[gnu::always_inline]] static __mmask16 first_lanes(int64_t count) {
    return static_cast<__mmask16>((1U << count) - 1);
  }
};
#endif

}  // namespace wick::cpu
