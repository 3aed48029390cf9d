// For kernels that reduce short rows. The compiler would end a reduction of its own one lane at a time.
#pragma once

#include <cstring>

#include "wick/ops/cpu/simd.h"

namespace wick::cpu {

/// A Simd whose vector is a plain number.
template <class C>
struct OneLane {
  static constexpr int64_t lanes = 1;
  using Floats = C;

  template <class T>
  static void load(C& to, const T* from) {
    to = *from;
  }
  template <class T>
  static void store(T* to, C from) {
    *to = convert<T>(from);
  }
};

/// with_simd() for arithmetic in the type C. Float64 is not worth vectors.
template <class C, class Body>
void with_vectors(const Body& body) {
  if constexpr (std::is_same_v<C, float>) {
    with_simd(body);
  } else {
    body(OneLane<C>());
  }
}

/// Merges the lanes half with half, by `merge(a, b)`, which changes a. A plain number is its own result.
template <class V, class Merge>
[[gnu::always_inline]] inline auto fold_lanes(const V& values, const Merge& merge) {
  if constexpr (std::is_floating_point_v<V>) {
    return values;
  } else if constexpr (constexpr size_t lanes = sizeof(V) / sizeof(values[0]); lanes == 4) {
    V pairs{values[2], values[3], values[0], values[1]};
    merge(pairs, values);
    V all{pairs[1], pairs[0], pairs[3], pairs[2]};
    merge(all, pairs);
    return all[0];
  } else {
    typename VectorOf<std::remove_cvref_t<decltype(values[0])>, lanes / 2>::Type halves[2];
    std::memcpy(halves, &values, sizeof values);
    merge(halves[0], halves[1]);
    return fold_lanes(halves[0], merge);
  }
}

template <class V>
[[gnu::always_inline]] inline auto sum_of_lanes(const V& values) {
  return fold_lanes(values, [](auto& a, const auto& b) { a += b; });
}

}  // namespace wick::cpu
