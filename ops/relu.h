// ReLU, alone or fused into the op before it.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// max(x, 0). NaN passes through. It keeps one bit of each element for the backward pass.
Tensor relu(const Tensor& x);
/// The same, but at most 6.
Tensor relu6(const Tensor& x);

/// Asks conv2d, linear, batch_norm or max_pool2d to apply an activation to its result, which saves a tensor
/// and a pass over memory. Values and gradients are those of the two ops in turn.
enum class Activation : uint8_t { none, relu, relu6 };

}  // namespace wick
