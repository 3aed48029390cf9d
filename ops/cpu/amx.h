// Which convolutions and products go to Intel's matrix units, by way of oneDNN.
#pragma once

#include "wick/ops/kernels/conv.h"

namespace wick::cpu::amx {

/// Whether the type is bfloat16 and AMX is in use.
bool takes(DType dtype);

/// The kernels of ConvKernels and MatmulKernels, with a bias but no other epilogue. Each returns false,
/// having done nothing, unless AMX takes the type and the shape suits it.
bool forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
             const Tensor& y);
bool input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight, const GradOut& out);
bool weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);
bool multiply(const Tensor& a, const Tensor& b, const Tensor& bias, const GradOut& out);

}  // namespace wick::cpu::amx
