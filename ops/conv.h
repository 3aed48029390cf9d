// Two-dimensional convolution.
#pragma once

#include "wick/ops/relu.h"
#include "wick/ops/size2d.h"

namespace wick {

struct Conv2dFuncOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// x [N, C, H, W] or [C, H, W], weight [K, C / groups, R, S] and an optional bias [K] give a channels-last
/// [N, K, H', W']. An optional `residual` is added before the activation.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dFuncOptions& options = {}, Activation activation = Activation::none,
              const Tensor& residual = {});

}  // namespace wick
