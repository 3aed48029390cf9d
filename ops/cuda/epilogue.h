// What goes before and after a library's convolution or product.
#pragma once

#include "wick/ops/kernels/relu.h"

namespace wick::cuda {

/// y = relu(y + bias) in one pass, for a dense `y` whose innermost dimension `bias` runs along. With neither
/// a bias nor a ReLU it queues nothing.
void apply_epilogue(const Tensor& y, const Tensor& bias, const FusedRelu& relu);

/// y = bias, or 0 without one, for such a `y`.
void fill_with_bias(const Tensor& y, const Tensor& bias);

}  // namespace wick::cuda
