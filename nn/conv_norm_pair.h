// A Conv2d and the BatchNorm2d after it, where the two can run as one op.
#pragma once

#include <optional>

#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/ops/conv_batch_norm.h"

namespace wick::nn {

class ConvNormPair {
 public:
  /// The pair for one call on `x`, or nothing if the layers must run in turn. They also must wherever one
  /// would throw, so that the error names it, and where one has a hook.
  static std::optional<ConvNormPair> find(Conv2d& conv, BatchNorm2d& norm, const Tensor& x,
                                          Activation activation);

  /// activation(norm(conv(x)) + residual). `residual` may be undefined.
  Tensor operator()(const Tensor& residual = {}) const;
  /// The same, with another pair's result as the residual. That pair has no activation.
  Tensor operator()(const ConvNormPair& projection) const;

 private:
  ConvNormPair(Conv2d& conv, BatchNorm2d& norm, ConvBatchNorm operands, Activation activation)
      : conv_(&conv), norm_(&norm), operands_(std::move(operands)), activation_(activation) {}

  Conv2d* conv_;
  BatchNorm2d* norm_;
  ConvBatchNorm operands_;
  Activation activation_;
};

}  // namespace wick::nn
