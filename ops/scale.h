// Products of a large tensor and broadcast factors, in one pass each way and without temporaries.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// x * factors, or nothing unless the kernels take the operands as they lie. These are unchecked, and may be
/// undefined.
Tensor try_scale(const Tensor& x, const Tensor& factors);

/// addend + x * factors. Only what takes a gradient is fused, so the record and inference see the two ops.
Tensor add_scaled(const Tensor& addend, const Tensor& x, const Tensor& factors);

}  // namespace wick
