// Dropout of elements, of channels and of whole samples.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p). The mask depends
/// on the random state and the shape alone: not on the type, order in memory, threads or device.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);

/// The same for whole channels of [N, C, H, W].
Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true);

enum class StochasticDepthMode : uint8_t {
  row,    ///< Each sample is dropped by itself.
  batch,  ///< All are dropped or none is.
};

/// The same for whole samples of [N, ...], such as the results of a residual branch.
Tensor stochastic_depth(const Tensor& x, double p, StochasticDepthMode mode = StochasticDepthMode::row,
                        bool training = true);

}  // namespace wick
