// The end of a residual block that has stochastic depth.
#pragma once

#include "wick/nn/dropout.h"

namespace wick::nn::models {

/// shortcut + depth(y * scale), in one pass each way. `depth` drops rows. `scale` may be undefined, and has
/// no dimension for the batch.
Tensor add_to_shortcut(const Tensor& shortcut, StochasticDepth& depth, const Tensor& y,
                       const Tensor& scale = {});

}  // namespace wick::nn::models
