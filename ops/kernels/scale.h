// Products with broadcast factors, such as gates, layer scales and the masks of stochastic depth.
#pragma once

#include "wick/ops/kernels/reduce.h"

namespace wick {

/// Tensors are dense and never empty. In memory they are [outer, n, inner], and the factors [outer, inner].
/// All have one floating type, but `x` and its gradient may be bfloat16 where the others are float32.
struct ScaleKernels : KernelFamily {
  static const ScaleKernels& cpu();
  static const ScaleKernels& cuda();

  virtual bool takes(const Folded& shape) const = 0;
  /// y = x factors + addend. `addend` may be undefined.
  virtual void forward(const Folded& shape, const Tensor& x, const Tensor& factors, const Tensor& addend,
                       const Tensor& y) const = 0;
  /// Either gradient may be undefined, and then so may the other operand. `x_grad` may be `grad`.
  virtual void backward(const Folded& shape, const Tensor& grad, const Tensor& x, const Tensor& factors,
                        const Tensor& x_grad, const Tensor& factors_grad) const = 0;
};

}  // namespace wick
