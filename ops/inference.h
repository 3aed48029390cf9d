// Inference on the CPU in float32. Within a Scope, a convolution or a linear layer runs on filters that were
// packed once, and is deferred until its values are read. The ops that follow it join its epilogue meanwhile.
#pragma once

#include "wick/ops/batch_norm.h"
#include "wick/ops/kernels/conv.h"
#include "wick/tensor/deferred.h"

namespace wick::inference {

class FilterCache;

/// While one lives, this thread's ops are deferred where they can be.
struct Scope : Deferring {
  [[nodiscard]] explicit Scope(FilterCache& cache);
  ~Scope();

  FilterCache& filters;

 private:
  Scope* outer_;
};

// Each takes the checked operands of an op. It returns the result, or nothing if the op must run as
// usual.
Tensor conv2d(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor linear(const Tensor& rows, const Tensor& weight, const Tensor& bias);
/// It leaves out the options' residual.
Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& var,
                  const BatchNormFuncOptions& options);
Tensor global_average(const Tensor& x);
Tensor activate(Activation activation, const Tensor& x);
// The operands of these two are unchecked, and may be undefined.
Tensor add(const Tensor& a, const Tensor& b);
Tensor multiply(const Tensor& a, const Tensor& b);

/// activation(x + residual), by the public ops, so that each joins `x` if it can. `residual` may be
/// undefined.
Tensor add_and_activate(const Tensor& x, const Tensor& residual, Activation activation);

}  // namespace wick::inference
