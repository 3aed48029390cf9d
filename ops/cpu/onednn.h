// oneDNN's kernels. Each returns false, having done nothing, if oneDNN has no fast one for the case.
#pragma once

#include "wick/ops/kernels/conv.h"

namespace wick::cpu::onednn {

/// The passes of ConvKernels, in float32 or bfloat16. `bias` may be undefined.
bool forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
             const Tensor& y);
bool input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight, const GradOut& out);
bool weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);

/// The product of MatmulKernels, in bfloat16. `bias` may be undefined.
bool multiply(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out);

/// Whether those run bfloat16 on AMX. oneDNN leaves it off before version 2.5, or if ONEDNN_MAX_CPU_ISA says
/// so.
bool uses_amx();

}  // namespace wick::cpu::onednn
