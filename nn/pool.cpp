#include "wick/nn/pool.h"

#include "wick/nn/repr.h"
#include "wick/ops/binary.h"
#include "wick/ops/epilogue.h"
#include "wick/tensor/check.h"

namespace wick::nn {
namespace {

std::string window_repr(Size2d kernel_size, Size2d stride, Size2d padding) {
  return fmt::format("kernel_size={}, stride={}, padding={}", repr::size(kernel_size),
                     repr::size(stride == 0 ? kernel_size : stride), repr::size(padding));
}

}  // namespace

Tensor MaxPool2d::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  if (residual.defined()) return activate(activation, max_pool2d(x, kernel_size_, options_) + residual);
  return max_pool2d(x, kernel_size_, options_, activation);
}

bool MaxPool2d::commutes_with(Activation activation) const { return activation == Activation::relu; }

std::string MaxPool2d::extra_repr() const {
  return fmt::format("{}, dilation={}, ceil_mode={}",
                     window_repr(kernel_size_, options_.stride, options_.padding),
                     repr::size(options_.dilation), repr::boolean(options_.ceil_mode));
}

std::string AvgPool2d::extra_repr() const {
  return window_repr(kernel_size_, options_.stride, options_.padding);
}

std::string AdaptiveAvgPool2d::extra_repr() const { return "output_size=" + repr::size(output_size_); }

}  // namespace wick::nn
