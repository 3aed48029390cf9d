// Batch normalisation, optionally fused with a residual addition and an activation.
#pragma once

#include "wick/ops/relu.h"

namespace wick {

struct BatchNormFuncOptions {
  Tensor weight{};
  Tensor bias{};
  /// Normalise by the batch's statistics, and move the running ones towards them.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
  /// Added to the normalised result, before the activation. It has the shape of the input.
  Tensor residual{};
};

/// Normalises each channel of x [N, C, ...]. The running statistics, weight and bias are [C], and float32 may
/// serve a bfloat16 input. In training the running statistics may be `{}`.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& options = {}, Activation activation = Activation::none);

}  // namespace wick
