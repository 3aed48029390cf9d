// The gradient of a bias.
#pragma once

#include "wick/tensor/backend.h"

namespace wick {

/// Sums the dense, channels-last `grad` [N, C, ...] over all but its channels, if `out` is wanted.
void bias_gradient(const Tensor& grad, const GradOut& out);

}  // namespace wick
