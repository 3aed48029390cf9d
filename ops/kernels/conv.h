// Convolution kernels.
#pragma once

#include "wick/ops/kernels/epilogue.h"
#include "wick/ops/kernels/window.h"

namespace wick {

enum class ConvPass : uint8_t { forward, input_gradient, weight_gradient };

/// Everything that a plan for a convolution depends on, apart from the type.
struct ConvShape {
  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  Window rows;
  Window columns;

  auto operator<=>(const ConvShape&) const = default;
};

/// Images and filters are dense, channels-last, of one floating type, and never empty.
struct ConvKernels : KernelFamily {
  static const ConvKernels& cpu();
  static const ConvKernels& cuda();

  virtual void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight,
                       const Epilogue& epilogue, const Tensor& y) const = 0;
  virtual void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                              const GradOut& out) const = 0;
  virtual void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                               const GradOut& out) const = 0;
};

}  // namespace wick
