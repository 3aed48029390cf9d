// ReLU kernels, and the bit mask that every fused ReLU keeps for its backward pass.
#pragma once

#include <limits>

#include "wick/tensor/backend.h"

namespace wick {

/// A mask is a uint8 tensor with a bit for each element of a dense tensor, in whole blocks of this many. The
/// order of the bits within a block is the back end's own affair.
inline constexpr int64_t mask_block = 512;

/// A ReLU that a kernel applies to its result.
struct FusedRelu {
  bool enabled = false;
  /// For ReLU6, the least value that would be stored as 6. Otherwise NaN, which no value reaches.
  float six_from = std::numeric_limits<float>::quiet_NaN();
  /// Filled if it is defined.
  Tensor mask{};
};

/// The tensors are dense, in one order and of one floating type. The result may be the input itself.
struct ReluKernels : KernelFamily {
  static const ReluKernels& cpu();
  static const ReluKernels& cuda();

  /// NaN is kept, and passes its gradient.
  virtual void forward(const Tensor& x, const FusedRelu& relu, const Tensor& y) const = 0;
  virtual void backward(const Tensor& grad, const Tensor& mask, const Tensor& out) const = 0;
};

}  // namespace wick
