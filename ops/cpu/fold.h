// Loops over one row in whole vectors. The last vectors overlap those before them, so no element is left to
// scalar code, and a row of any length costs what its vectors do.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

namespace wick::cpu {

/// This many 16-bit elements fill the widest vector.
inline constexpr int32_t fold_lanes = 32;

/// Calls `body(i)` for each i below `count`, and for some twice, so it must not read what it writes.
template <class Body>
void for_each_overlapping(int64_t count, const Body& body) {
  if (count < fold_lanes) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  for (int64_t first = 0; first < count; first += fold_lanes) {
    const int64_t start = std::min(first, count - fold_lanes);
#pragma omp simd
    for (int64_t lane = 0; lane < fold_lanes; ++lane) body(start + lane);
  }
}

template <class C, size_t count, class Combine>
C fold_halves(const std::array<C, count>& parts, const Combine& combine) {
  if constexpr (count == 1) {
    return parts[0];
  } else {
    std::array<C, count / 2> pairs;
#pragma omp simd
    for (size_t i = 0; i < count / 2; ++i) pairs[i] = combine(parts[i], parts[count / 2 + i]);
    return fold_halves(pairs, combine);
  }
}

/// Combines `term(i)` for each i from `begin` to `end`. It may also compute earlier terms, and ignore them.
template <class C, class Term, class Combine>
C fold(int64_t begin, int64_t end, C identity, const Term& term, const Combine& combine) {
  if (end < fold_lanes) {
    for (int64_t i = begin; i < end; ++i) identity = combine(identity, term(i));
    return identity;
  }
  std::array<C, fold_lanes> parts;
  parts.fill(identity);
  int64_t first = begin;
  for (; first + fold_lanes <= end; first += fold_lanes) {
#pragma omp simd
    for (int32_t lane = 0; lane < fold_lanes; ++lane) parts[lane] = combine(parts[lane], term(first + lane));
  }
  if (first < end) {
    const auto repeated = static_cast<int32_t>(first + fold_lanes - end);
#pragma omp simd
    for (int32_t lane = 0; lane < fold_lanes; ++lane) {
      const C combined = combine(parts[lane], term(end - fold_lanes + lane));
      parts[lane] = lane < repeated ? parts[lane] : combined;
    }
  }
  return fold_halves(parts, combine);
}

/// The sum of `term(i)` for each i below `count`. A lane adds a few dozen terms as C before they go to the
/// total, so the error does not grow with the count.
template <class C, class Term>
double sum_of(int64_t count, const Term& term) {
  constexpr int64_t chunk = 64 * int64_t{fold_lanes};
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += chunk)
    total += fold<C>(begin, std::min(begin + chunk, count), 0, term, std::plus<C>());
  return total;
}

}  // namespace wick::cpu
