// Picking and changing elements by masks, or by int64 indices, which must not be negative.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// For `dim` = 1: out[i][j] = x[i][index[i][j]]. `index` has as many dimensions as `x`.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// The slices of `x` along `dim` that the 1-D `index` names.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
/// A copy of `x` in which, for `dim` = 1, out[i][index[i][j]] += src[i][j]. `index` has as many dimensions as
/// `x`, and is no larger than `src`.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& src);
/// A copy of `x` with `value` where the bool `mask` is true. The two broadcast.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);

}  // namespace wick
