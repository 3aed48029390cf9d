// Vectors of floats in the width of this CPU's registers, for kernels that must keep values in them.
#pragma once

#include <cstdlib>
#include <utility>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {

template <class T, int64_t count>
struct VectorOf {
  // GCC drops a dependent vector_size from a `using`.
  typedef T Type __attribute__((vector_size(sizeof(T) * count)));
  typedef T InMemory __attribute__((vector_size(sizeof(T) * count), aligned(2), may_alias));
};

/// Functions that take its vectors must be always_inline, so that they get their caller's instructions.
template <int64_t count>
struct Simd {
  static constexpr int64_t lanes = count;
  using Floats = typename VectorOf<float, count>::Type;
  using Integers = typename VectorOf<int32_t, count>::Type;
  using Bits = typename VectorOf<uint32_t, count>::Type;
  using StoredFloats = typename VectorOf<float, count>::InMemory;
  using Halves = typename VectorOf<uint16_t, count>::InMemory;

  [[gnu::always_inline]] static void load(Floats& to, const float* from) {
    to = *reinterpret_cast<const StoredFloats*>(from);
  }

  [[gnu::always_inline]] static void load(Floats& to, const BFloat16* from) {
    Bits bits;
    extend(bits, *reinterpret_cast<const Halves*>(from), std::make_index_sequence<2 * count>());
    to = reinterpret_cast<Floats>(bits << 16);
  }

  [[gnu::always_inline]] static void store(float* to, const Floats& from) {
    *reinterpret_cast<StoredFloats*>(to) = from;
  }

  /// Rounds as BFloat16 does. It avoids a vector comparison, which GCC would split up before inlining.
  [[gnu::always_inline]] static void store(BFloat16* to, const Floats& from) {
    const Bits bits = reinterpret_cast<Bits>(from);
    const Bits is_nan =
        reinterpret_cast<Bits>(reinterpret_cast<Integers>(0x7f800000 - (bits & 0x7fffffff)) >> 31);
    const Bits rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    *reinterpret_cast<Halves*>(to) = __builtin_convertvector((rounded & ~is_nan) | (is_nan & 0x7fc0), Halves);
  }

  template <class T>
  [[gnu::always_inline]] static void store_or_add(T* to, const Floats& from, bool add) {
    if (!add) return store(to, from);
    Floats old;
    load(old, to);
    store(to, old + from);
  }

 private:
  /// GCC makes one instruction of the shuffle, and five of the conversion.
  template <size_t... i>
  [[gnu::always_inline]] static void extend(Bits& to, const Halves& from, std::index_sequence<i...>) {
#if __has_builtin(__builtin_shufflevector)
    to = reinterpret_cast<Bits>(__builtin_shufflevector(from, Halves{}, (i / 2 + i % 2 * count)...));
#else
    to = __builtin_convertvector(from, Bits);
#endif
  }
};

/// The lanes that with_simd() uses.
inline int64_t vector_lanes() {
  static const int64_t lanes = supports(Feature::avx512) ? 16 : supports(Feature::avx2) ? 8 : 4;
  return lanes;
}

/// As with_simd(), for a kernel that is chosen only with AVX2, and so is compiled for nothing less.
template <class Body>
void with_wide_simd([[maybe_unused]] const Body& body) {
#ifdef __x86_64__
  if (supports(Feature::avx512)) return run_avx512([=]() __attribute__((flatten)) { body(Simd<16>()); });
  run_avx2([=]() __attribute__((flatten)) { body(Simd<8>()); });
#else
  std::abort();
#endif
}

/// Runs `body(Simd<lanes>())`, compiled for vector_isa() and with its lanes. Clang's `flatten` reaches only
/// one call deep, so whatever passes a lambda on needs it too.
template <class Body>
void with_simd(const Body& body) {
  if (supports(Feature::avx2)) return with_wide_simd(body);
  run_baseline([=] { body(Simd<4>()); });
}

}  // namespace wick::cpu
