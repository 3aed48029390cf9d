#include "wick/nn/conv_norm_pair.h"

#include <array>

#include "wick/autograd/recomputation.h"
#include "wick/nn/layer_call.h"

namespace wick::nn {

std::optional<ConvNormPair> ConvNormPair::find(Conv2d& conv, BatchNorm2d& norm, const Tensor& x,
                                               Activation activation) {
  const Conv2dOptions& options = conv.options_;
  if (conv.kernel_size_ != 1 || options.padding != 0 || options.groups != 1 || options.bias ||
      norm.num_features_ != conv.out_channels_ || norm.is_synchronized() || !conv.is_built() ||
      conv.has_forward_hooks() || norm.has_forward_hooks())
    return std::nullopt;
  // Autocast and eval mode are those of a running layer.
  const LayerCall call(conv);
  ConvBatchNorm operands{
      x,
      conv.weight(),
      options.stride,
      {norm.weight_, norm.bias_, norm.options_.eps},
      {norm.running_mean_, norm.running_var_, norm.options_.momentum, norm.num_batches_tracked_}};
  if (!norm.is_training() || !operands.is_foldable(activation)) return std::nullopt;
  if (autograd::is_recomputing()) operands.running = {};
  return ConvNormPair(conv, norm, std::move(operands), activation);
}

Tensor ConvNormPair::operator()(const Tensor& residual) const {
  if (operands_.can_add(residual)) {
    const LayerCall call(*norm_);
    if (Tensor y = conv_batch_norm({&operands_, 1}, residual, activation_); y.defined()) return y;
  }
  return (*norm_)((*conv_)(operands_.x), residual, activation_);
}

Tensor ConvNormPair::operator()(const ConvNormPair& projection) const {
  const ConvBatchNorm& other = projection.operands_;
  if (other.result_shape() != operands_.result_shape() || other.x.device() != operands_.x.device() ||
      other.x.device().is_cpu())
    return (*this)(projection());
  const LayerCall call(*norm_);
  return conv_batch_norm(std::array{operands_, other}, {}, activation_);
}

}  // namespace wick::nn
