// The two halves of a ReLU that an op has fused.
#pragma once

#include <initializer_list>

#include "wick/autograd/function.h"
#include "wick/ops/kernels/relu.h"
#include "wick/ops/relu.h"

namespace wick {

/// As an op of its own.
Tensor apply_activation(Activation activation, const Tensor& x);

/// The ReLU for a kernel that writes `y`. It has a mask only if one of `inputs` will want a gradient.
FusedRelu fuse(Activation activation, const Tensor& y, std::initializer_list<Tensor> inputs);

/// The output's gradient, dense in `order`, and taken back through the ReLU if `mask` is defined.
Tensor gradient_before_relu(autograd::Backward& backward, const Tensor& mask, const Shape& order);

}  // namespace wick
