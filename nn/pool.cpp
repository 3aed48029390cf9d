#include "wick/nn/pool.h"

#include "wick/nn/repr.h"
#include "wick/tensor/check.h"

namespace wick::nn {
namespace {

std::string window_repr(Size2d kernel_size, Size2d stride, Size2d padding) {
  return fmt::format("kernel_size={}, stride={}, padding={}", repr::size(kernel_size),
                     repr::size(stride == 0 ? kernel_size : stride), repr::size(padding));
}

}  // namespace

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
