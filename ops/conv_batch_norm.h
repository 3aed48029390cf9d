// A widening 1x1 convolution and the batch norm after it as one op, for training: on a GPU under Autocast,
// and on the CPU in float32.
#pragma once

#include <span>

#include "wick/ops/kernels/conv_batch_norm.h"

namespace wick {

/// The operands of batch_norm(conv2d(x, weight)). The convolution has no bias, padding or groups.
struct ConvBatchNorm {
  Tensor x;
  Tensor weight;
  Size2d stride;
  AffineNorm norm;
  RunningStatistics running;

  /// Whether conv_batch_norm() takes these, and beats the two ops. It is false for any that
  /// one of those would refuse.
  bool is_foldable(Activation activation) const;
  /// Whether `residual` is undefined, or like the result.
  bool can_add(const Tensor& residual) const;
  Shape result_shape() const;
};

/// activation(the sum of the `terms` + residual). There is one foldable term and a residual that it can add,
/// or there are two with the same result_shape() and GPU, and no residual. If the values need the two ops'
/// accuracy, the result is undefined and nothing has changed.
Tensor conv_batch_norm(std::span<const ConvBatchNorm> terms, const Tensor& residual, Activation activation);

}  // namespace wick
