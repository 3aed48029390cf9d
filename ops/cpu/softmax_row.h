// What softmax and cross-entropy share: the loop over rows of logits, and the normaliser of one row.
#pragma once

#include <limits>

#include "wick/ops/cpu/vector_math.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/element_types.h"

namespace wick::cpu {

/// Calls `body(row)`, vectorized and in parallel, for each row of `length` logits.
template <class Body>
void for_each_row(int64_t rows, int64_t length, const Body& body) {
  constexpr int64_t exp_cost = 8;
  parallel_vectorized(rows, exp_cost * length, [=](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) body(row);
  });
}

/// softmax(row)[i] = exp(row[i] - maximum) / sum. A NaN in the row shows in `sum`.
template <class T>
struct RowNormalizer {
  RowNormalizer(const T* row, int64_t length) {
    Compute<T> largest = -std::numeric_limits<Compute<T>>::infinity();
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < length; ++i) largest = row[i] > largest ? Compute<T>(row[i]) : largest;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < length; ++i) total += std::exp(row[i] - largest);
    maximum = largest;
    sum = static_cast<Compute<T>>(total);
  }

  Compute<T> maximum;
  Compute<T> sum;
};

}  // namespace wick::cpu
