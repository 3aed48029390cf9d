#include "wick/nn/conv.h"

#include "wick/nn/conv_settings.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/repr.h"
#include "wick/tensor/check.h"

namespace wick::nn {

Conv2d::Conv2d(InputSize in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : Weighted(typeid(Conv2d)), out_channels_(out_channels), kernel_size_(kernel_size), options_(options) {
  check_window("Conv2d", kernel_size, options.stride, options.padding, options.dilation);
  check_channels("Conv2d", "out_channels", out_channels, options.groups);
  if (in_channels) build(*in_channels, DType::float32);
}

void Conv2d::build(int64_t in_channels, DType dtype) {
  check_channels("Conv2d", "in_channels", in_channels, options_.groups);
  const Shape shape{out_channels_, in_channels / options_.groups, kernel_size_.height, kernel_size_.width};
  add_weights(shape, MemoryFormat::channels_last, dtype, options_.bias);
}

Tensor Conv2d::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  // conv2d would take the batch of one for the channel of a lone image, and every later size would be wrong.
  if (is_dry_run() && x.dim() != 4) fail("Conv2d", "input is {}, but must be [N, C, H, W]", x.shape());
  if (awaits_input_size()) build_for(*this, x, 1, std::bind_front(&Conv2d::build, this));
  return conv2d(x, weight_, bias_, {options_.stride, options_.padding, options_.dilation, options_.groups},
                activation, residual);
}

std::string Conv2d::extra_repr() const {
  const InputSize in_channels = awaits_input_size() ? infer : weight_.size(1) * options_.groups;
  std::string text = fmt::format("{}, {}, kernel_size={}, stride={}", repr::input_size(in_channels),
                                 out_channels_, repr::pair(kernel_size_), repr::pair(options_.stride));
  if (options_.padding != 0) text += ", padding=" + repr::pair(options_.padding);
  if (options_.dilation != 1) text += ", dilation=" + repr::pair(options_.dilation);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  if (!options_.bias) text += ", bias=False";
  return text;
}

}  // namespace wick::nn
