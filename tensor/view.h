// Views that record no gradient. Each is a new handle on the same memory; they check their arguments.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::view {

/// This one checks nothing. `offset` counts elements from the first one of `x`.
Tensor strided(const Tensor& x, const Shape& shape, const Shape& strides, int64_t offset = 0);
inline Tensor alias(const Tensor& x) { return strided(x, x.shape(), x.strides()); }

/// Copies if the strides allow no view.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor permute(const Tensor& x, const Shape& dims);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);
Tensor select(const Tensor& x, int64_t dim, int64_t index);
Tensor expand(const Tensor& x, const Shape& shape);
Tensor squeeze(const Tensor& x, const Dims& dims);
Tensor unsqueeze(const Tensor& x, int64_t dim);

/// The permutation that undoes `dims`, which has no negative entries.
Shape inverse_permutation(const Shape& dims);

}  // namespace wick::view
