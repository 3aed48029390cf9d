// Dropout.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p). The mask depends
/// on the random state and the shape alone: not on the type, order in memory, threads or device.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

/// The same for whole channels of [N, C, H, W].
Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace wick
