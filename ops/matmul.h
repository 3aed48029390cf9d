// Matrix products of floating tensors.
#pragma once

#include "wick/ops/relu.h"

namespace wick {

/// [..., M, K] by [..., K, N], broadcasting the leading dimensions. A 1-D operand is a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., In], weight [Out, In] and an optional bias [Out] give [..., Out]. An optional `residual` is
/// added before the activation.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none, const Tensor& residual = {});

}  // namespace wick
