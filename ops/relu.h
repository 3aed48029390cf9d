// ReLU as an op of its own.
#pragma once

#include "wick/ops/activation.h"
#include "wick/tensor/tensor.h"

namespace wick {

/// max(x, 0). NaN passes through. It keeps one bit of each element for the backward pass.
Tensor relu(const Tensor& x);
/// The same, but at most 6.
Tensor relu6(const Tensor& x);

}  // namespace wick
