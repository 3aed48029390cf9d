// What goes before and after a library's convolution or product.
#pragma once

#include "wick/ops/kernels/epilogue.h"

namespace wick::cuda {

/// EpilogueKernels::forward, for an `x` that lacks its bias. That runs along the innermost dimension. An
/// epilogue with nothing to do queues nothing.
void apply_epilogue(const Tensor& x, const Epilogue& epilogue, const Tensor& y);

/// y = bias, or 0 without one, for a dense `y`.
void fill_with_bias(const Tensor& y, const Tensor& bias);

}  // namespace wick::cuda
