// A permutation of slices, whose gradient is a permutation too.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// index_select(x, dim, order), where `order` names each slice once and `inverse` undoes it. Only the
/// kernels check them. `dim` is not negative.
Tensor reorder(const Tensor& x, int64_t dim, const Tensor& order, const Tensor& inverse);

}  // namespace wick
