// What a convolution, a product or batch norm does to its result: activation(result + bias + residual).
#pragma once

#include "wick/ops/kernels/activation.h"

namespace wick {

/// A mask is a uint8 tensor with a bit for each element of a dense tensor, in whole blocks of this many. The
/// order of the bits within a block is the back end's own affair.
inline constexpr int64_t mask_block = 512;

/// Any of its tensors may be undefined.
struct Epilogue {
  /// Dense, with a value for each channel.
  Tensor bias{};
  /// Like the result in type, shape and order.
  Tensor residual{};
  Activation activation = Activation::none;
  /// What the backward pass will need, for the kernel to fill: a mask, or a tensor like the result.
  Tensor saved{};

  Saves saves() const { return saves_of(activation); }
  Tensor mask() const { return saves() == Saves::mask ? saved : Tensor(); }
  bool keeps_input() const { return saves() == Saves::input && saved.defined(); }
  /// Where a kernel whose result is `y` puts what the activation is then applied to.
  const Tensor& input_for(const Tensor& y) const { return keeps_input() ? saved : y; }
  /// For ReLU6, the least value that `dtype` would store as 6. Otherwise NaN, which no value reaches.
  float six_from(DType dtype) const {
    if (activation != Activation::relu6) return NAN;
    // Just below 6, bfloat16 has steps of 1 / 32.
    return dtype == DType::bfloat16 ? 6 - 1.0F / 64 : 6;
  }
};

/// An epilogue as a pass of its own. The tensors are dense, in one order and of one floating type.
struct EpilogueKernels : KernelFamily {
  static const EpilogueKernels& cpu();
  static const EpilogueKernels& cuda();

  /// y = activation(x + residual), for an `x` that has its bias already and may be `y`. If the epilogue keeps
  /// its input, that is `x`, which gets the sum. NaN is kept, and passes its gradient.
  virtual void forward(const Tensor& x, const Epilogue& epilogue, const Tensor& y) const = 0;
  /// Takes `grad` back through the activation, into `out`, which may be `grad`.
  virtual void backward(const Tensor& grad, const Epilogue& epilogue, const Tensor& out) const = 0;
};

}  // namespace wick
