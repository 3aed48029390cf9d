// The product behind MatmulKernels, for the GPU's other kernels.
#pragma once

#include "wick/tensor/backend.h"

namespace wick::cuda {

/// out = a b + bias, for operands as MatmulKernels takes them, none of which is empty. `out` may also be
/// float32 where `a` and `b` are bfloat16. The bias may be undefined, and must be if `out` accumulates.
void product(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out);

}  // namespace wick::cuda
