// Sorting along a dimension.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

struct SortOptions {
  int64_t dim = -1;
  bool descending = false;
};

/// Equal values keep their order, and NaN counts as the largest value. Both results have the shape of `x`.
ValuesAndIndices sort(const Tensor& x, SortOptions options = {});

}  // namespace wick
