#include "wick/nn/conv_forms.h"

#include <cmath>

#include "wick/nn/conv_settings.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/init.h"
#include "wick/tensor/layout.h"

namespace wick::nn {

const Tensor& detail::UnfusedConv::weight() const {
  if (awaits_input_size()) fail_not_inferred(repr::type_name(*this));
  return weight_;
}

const Tensor& detail::UnfusedConv::bias() const {
  if (awaits_input_size()) fail_not_inferred(repr::type_name(*this));
  return bias_;
}

void detail::UnfusedConv::add_weights(const Shape& shape, DType dtype, std::optional<int64_t> bias_size) {
  // PyTorch takes all but the first dimension for the fan-in, even where that dimension is the input's.
  const int64_t fan_in = shape.numel() / shape[0];
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  const Tensor weight = allocate(shape, dtype, Device::cpu(), MemoryFormat::channels_last);
  weight_ = add_parameter("weight", init::uniform_(weight, -bound, bound));
  if (bias_size)
    bias_ =
        add_parameter("bias", init::uniform_(allocate({*bias_size}, dtype, Device::cpu()), -bound, bound));
}

ConvTranspose2d::ConvTranspose2d(InputSize in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    : out_channels_(out_channels), kernel_size_(kernel_size), options_(options) {
  check_window("ConvTranspose2d", kernel_size, options.stride, options.padding, options.dilation);
  check_at_least("ConvTranspose2d", "output_padding", options.output_padding, 0);
  check_channels("ConvTranspose2d", "out_channels", out_channels, options.groups);
  if (in_channels) build(*in_channels, DType::float32);
}

void ConvTranspose2d::build(int64_t in_channels, DType dtype) {
  check_channels("ConvTranspose2d", "in_channels", in_channels, options_.groups);
  add_weights({in_channels, out_channels_ / options_.groups, kernel_size_.height, kernel_size_.width}, dtype,
              options_.bias ? std::optional(out_channels_) : std::nullopt);
}

Tensor ConvTranspose2d::forward(const Tensor& x) {
  // The op would take the batch of one for the channel of a lone image, here and in Conv1d.
  if (is_dry_run() && x.dim() != 4)
    fail("ConvTranspose2d", "input is {}, but must be [N, C, H, W]", x.shape());
  if (awaits_input_size()) build_for(*this, x, 1, std::bind_front(&ConvTranspose2d::build, this));
  return conv_transpose2d(
      x, weight(), bias(),
      {options_.stride, options_.padding, options_.output_padding, options_.groups, options_.dilation});
}

std::string ConvTranspose2d::extra_repr() const {
  std::string text = fmt::format("{}, {}, kernel_size={}, stride={}",
                                 repr::input_size(awaits_input_size() ? infer : weight().size(0)),
                                 out_channels_, repr::pair(kernel_size_), repr::pair(options_.stride));
  if (options_.padding != 0) text += ", padding=" + repr::pair(options_.padding);
  if (options_.dilation != 1) text += ", dilation=" + repr::pair(options_.dilation);
  if (options_.output_padding != 0) text += ", output_padding=" + repr::pair(options_.output_padding);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  if (!options_.bias) text += ", bias=False";
  return text;
}

Conv1d::Conv1d(InputSize in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options)
    : out_channels_(out_channels), kernel_size_(kernel_size), options_(options) {
  check_window("Conv1d", kernel_size, options.stride, options.padding, options.dilation);
  check_channels("Conv1d", "out_channels", out_channels, options.groups);
  if (in_channels) build(*in_channels, DType::float32);
}

void Conv1d::build(int64_t in_channels, DType dtype) {
  check_channels("Conv1d", "in_channels", in_channels, options_.groups);
  add_weights({out_channels_, in_channels / options_.groups, kernel_size_}, dtype,
              options_.bias ? std::optional(out_channels_) : std::nullopt);
}

Tensor Conv1d::forward(const Tensor& x) {
  if (is_dry_run() && x.dim() != 3) fail("Conv1d", "input is {}, but must be [N, C, L]", x.shape());
  if (awaits_input_size()) build_for(*this, x, 1, std::bind_front(&Conv1d::build, this));
  return conv1d(x, weight(), bias(), {options_.stride, options_.padding, options_.dilation, options_.groups});
}

std::string Conv1d::extra_repr() const {
  const InputSize in_channels = awaits_input_size() ? infer : weight().size(1) * options_.groups;
  std::string text = fmt::format("{}, {}, kernel_size=({},), stride=({},)", repr::input_size(in_channels),
                                 out_channels_, kernel_size_, options_.stride);
  if (options_.padding != 0) text += fmt::format(", padding=({},)", options_.padding);
  if (options_.dilation != 1) text += fmt::format(", dilation=({},)", options_.dilation);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  if (!options_.bias) text += ", bias=False";
  return text;
}

}  // namespace wick::nn
