// Layer norm for a product under Autocast.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// layer_norm(...) with a float32 result rounded to bfloat16, in one pass each way.
Tensor rounded_layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                          const Tensor& bias, double eps);

}  // namespace wick
