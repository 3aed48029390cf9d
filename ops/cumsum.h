// Running sums along a dimension.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// out[i] = x[0] + ... + x[i] along `dim`. Integers and bools give int64, and Autocast gives float32.
Tensor cumsum(const Tensor& x, int64_t dim);

}  // namespace wick
