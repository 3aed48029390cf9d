// The fast way to train a depthwise convolution, for filters 3, 5 or 7 wide with a stride of 1 or 2.
#pragma once

#include "wick/ops/kernels/conv.h"

namespace wick::cpu::depthwise_strips {

/// The shape is that of a depthwise convolution. It needs AVX2, and channels that fill a vector.
bool takes(const ConvShape& shape);

/// The forward pass, or the input gradient. `source` is x or the gradient, and `bias` may be undefined.
void convolve(const ConvShape& shape, ConvPass pass, const Tensor& source, const Tensor& weight,
              const Tensor& bias, const GradOut& out);

void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);

}  // namespace wick::cpu::depthwise_strips
