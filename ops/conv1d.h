// One-dimensional convolution.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

struct Conv1dFuncOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// x [N, C, L] or [C, L], weight [K, C / groups, S] and an optional bias [K] give a channels-last [N, K, L'].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dFuncOptions& options = {});

}  // namespace wick
