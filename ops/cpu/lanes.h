// A register's worth of elements, with the few steps for which each instruction set has a short way that the
// compiler does not find. Vectors go by reference, since these functions differ in their instruction sets.
#pragma once

#include <cmath>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "wick/ops/cpu/simd.h"

namespace wick::cpu {

// The count and the ways of any Lanes divide these.
inline constexpr int64_t most_lanes = 16;
inline constexpr int64_t most_ways = 4;

/// For any CPU. C is the type of the arithmetic.
template <class C, int64_t lanes = 8>
struct Lanes {
  static constexpr int64_t count = lanes;
  /// So many vectors at a time hide each other's latency, and fit the registers.
  static constexpr int64_t ways = sizeof(C) == 4 ? 2 : 1;
  using Vector = typename VectorOf<C, lanes>::Type;
  /// A bit for each lane.
  using Flags = std::conditional_t<lanes == 8, uint8_t, uint16_t>;

  template <class T>
  void load(Vector& to, const T* from) const {
    C values[lanes];
#pragma omp simd
    for (int64_t i = 0; i < lanes; ++i) values[i] = from[i];
    std::memcpy(&to, values, sizeof to);
  }

  template <class T>
  void store(T* to, const Vector& from) const {
    C values[lanes];
    std::memcpy(values, &from, sizeof from);
#pragma omp simd
    for (int64_t i = 0; i < lanes; ++i) to[i] = convert<T>(values[i]);
  }

  /// Stores past the caches where the CPU can. `to` is aligned, and finish_streaming() must follow.
  template <class T>
  void stream(T* to, const Vector& from) const {
    store(to, from);
  }

  /// The lanes that are neither at most 0 nor at least `limit`, which includes NaN.
  Flags between(const Vector& values, C limit) const {
    unsigned flags = 0;
    for (int64_t i = 0; i < lanes; ++i) flags |= values[i] <= 0 || values[i] >= limit ? 0 : 1U << i;
    return static_cast<Flags>(flags);
  }

  /// Zeroes the lanes that are not flagged.
  void keep(Vector& values, Flags flags) const {
    using Word = std::conditional_t<sizeof(C) == 4, int32_t, int64_t>;
    using Words = typename VectorOf<Word, lanes>::Type;
    Words bits;
    for (int64_t i = 0; i < lanes; ++i) bits[i] = Word{1} << i;
    values =
        reinterpret_cast<Vector>(reinterpret_cast<Words>(values) & -(bits & flags) >> (8 * sizeof(C) - 1));
  }
};

#ifdef __x86_64__
struct Avx2Lanes : Lanes<float> {
  static constexpr int64_t ways = 4;

  void load(Vector& to, const auto* from) const { Simd<count>::load(to, from); }
  void store(float* to, const Vector& from) const { Simd<count>::store(to, from); }

  /// Rounds as BFloat16 does.
  [[gnu::target("avx2")]] void store(BFloat16* to, const Vector& from) const {
    const auto bits = reinterpret_cast<Simd<count>::Bits>(from);
    const auto rounded = reinterpret_cast<Vector>(bits + 0x7fff + ((bits >> 16) & 1));
    const __m256 chosen =
        _mm256_blendv_ps(rounded, _mm256_set1_ps(NAN), _mm256_cmp_ps(from, from, _CMP_UNORD_Q));
    const __m256i words = _mm256_srli_epi32(_mm256_castps_si256(chosen), 16);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }

  [[gnu::target("avx2")]] void stream(float* to, const Vector& from) const { _mm256_stream_ps(to, from); }
  void stream(BFloat16* to, const Vector& from) const { store(to, from); }

  [[gnu::target("avx2")]] Flags between(const Vector& values, float limit) const {
    const __m256 above = _mm256_cmp_ps(values, _mm256_setzero_ps(), _CMP_NLE_UQ);
    const __m256 below = _mm256_cmp_ps(values, _mm256_set1_ps(limit), _CMP_NGE_UQ);
    return static_cast<Flags>(_mm256_movemask_ps(_mm256_and_ps(above, below)));
  }
};

struct Avx512Lanes : Lanes<float, 16> {
  static constexpr int64_t ways = 4;

  void load(Vector& to, const auto* from) const { Simd<count>::load(to, from); }
  void store(float* to, const Vector& from) const { Simd<count>::store(to, from); }

  /// The CPU's own rounding differs from BFloat16's only in that it takes subnormal numbers for 0.
  [[gnu::target("avx512f")]] void store(BFloat16* to, const Vector& from) const {
    if (__builtin_expect(!has_bfloat16, 0)) return Simd<count>::store(to, from);
    // The intrinsic would need each kernel to be compiled once more, for its instruction set.
    __m256i halves;
    asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(from));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), halves);
  }

  [[gnu::target("avx512f")]] void stream(float* to, const Vector& from) const { _mm512_stream_ps(to, from); }

  [[gnu::target("avx512f")]] void stream(BFloat16* to, const Vector& from) const {
    BFloat16 halves[count];
    store(halves, from);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to),
                        _mm256_loadu_si256(reinterpret_cast<__m256i*>(halves)));
  }

  [[gnu::target("avx512f")]] Flags between(const Vector& values, float limit) const {
    const __mmask16 above = _mm512_cmp_ps_mask(values, _mm512_setzero_ps(), _CMP_NLE_UQ);
    return _mm512_mask_cmp_ps_mask(above, values, _mm512_set1_ps(limit), _CMP_NGE_UQ);
  }

  [[gnu::target("avx512f")]] void keep(Vector& values, Flags flags) const {
    values = _mm512_maskz_mov_ps(flags, values);
  }

  bool has_bfloat16;
};
#endif

/// Lets other threads see what this one has streamed.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

/// Runs `body(lanes)`, compiled for vector_isa() and with its Lanes for elements of type T. Float64 is for
/// checks, so it is compiled only once.
template <class T, class Body>
void with_lanes(const Body& body) {
#ifdef __x86_64__
  if constexpr (!std::is_same_v<T, double>) {
    if (supports(Feature::avx512)) {
      const Avx512Lanes lanes{{}, supports(Feature::avx512_bf16)};
      return run_avx512([=]() __attribute__((always_inline)) { body(lanes); });
    }
    if (supports(Feature::avx2)) return run_avx2([=]() __attribute__((always_inline)) { body(Avx2Lanes()); });
  }
#endif
  run_baseline([=] { body(Lanes<Compute<T>>()); });
}

}  // namespace wick::cpu
