// Transposed convolution, which enlarges an image by its stride.
#pragma once

#include "wick/ops/size2d.h"
#include "wick/tensor/tensor.h"

namespace wick {

struct ConvTranspose2dFuncOptions {
  Size2d stride = 1;
  /// What is cut from each edge of the result.
  Size2d padding = 0;
  /// What is then added at its bottom and right. It must be less than the stride or the dilation.
  Size2d output_padding = 0;
  int64_t groups = 1;
  Size2d dilation = 1;
};

/// x [N, C, H, W] or [C, H, W], weight [C, K / groups, R, S] and an optional bias [K] give a channels-last
/// [N, K, H', W'], where H' = (H - 1) stride - 2 padding + dilation (R - 1) + output_padding + 1.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dFuncOptions& options = {});

}  // namespace wick
