// What softmax and cross-entropy share: the loop over rows of logits, and the normaliser of one row.
#pragma once

#include <limits>

#include "wick/ops/cpu/float_formulas.h"
#include "wick/ops/cpu/fold.h"
#include "wick/ops/cpu/prefetch.h"
#include "wick/ops/cpu/vector_math.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {

/// exp(x) for x <= 0 or NaN, as float_formulas.h has it for float32.
inline double decay(double x) { return std::exp(x); }

inline constexpr int64_t exp_cost = 8;

/// Calls `body(row)`, vectorized and in parallel, for each row of `length` logits.
template <class Body>
void for_each_row(int64_t rows, int64_t length, const Body& body) {
  parallel_vectorized(rows, exp_cost * length, [=](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) body(row);
  });
}

/// Fetches the start of the next row, while this one keeps the core busy.
template <class T>
void prefetch_next(const T* row, int64_t length) {
  const int64_t bytes = length * sizeof(T);
  prefetch(row, std::min(bytes, prefetch_distance), bytes);
}

/// softmax(row)[i] = exp(row[i] - maximum) / sum. A NaN in the row shows in `sum`.
template <class T>
struct RowNormalizer {
  using C = Compute<T>;

  RowNormalizer(const T* row, int64_t length)
      : RowNormalizer(row, length, [](int64_t /*i*/, C /*term*/) {}) {}

  /// `keep(i, term)` gets each term of the sum, and some twice.
  template <class Keep>
  RowNormalizer(const T* row, int64_t length, const Keep& keep) {
    const C largest = fold<C>(
        0, length, -std::numeric_limits<C>::infinity(), [=](int64_t i) { return C(row[i]); },
        [](C best, C value) { return value > best ? value : best; });
    prefetch_next(row, length);
    maximum = largest;
    sum = static_cast<C>(sum_of<C>(length, [=](int64_t i) {
      const C term = decay(row[i] - largest);
      keep(i, term);
      return term;
    }));
  }

  C maximum;
  C sum;
};

}  // namespace wick::cpu
