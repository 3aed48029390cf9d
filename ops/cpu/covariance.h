// The covariance of the columns of a tall matrix.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::cpu {

/// Fills `out` [C, C] with the biased covariance of `x` [R, C], whose columns have this `mean` [C]. All are
/// dense and float32. It needs AVX2.
void find_covariance(const Tensor& x, const Tensor& mean, const Tensor& out);

}  // namespace wick::cpu
