#include "wick/nn/normalization.h"

#include <algorithm>

#include "wick/nn/layer_call.h"
#include "wick/nn/repr.h"
#include "wick/nn/rounded_norm.h"
#include "wick/ops/autocast.h"
#include "wick/ops/normalization.h"
#include "wick/ops/rounded_layer_norm.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn {
namespace {

double checked_eps(std::string_view layer, double eps) {
  if (!(eps >= 0)) fail(layer, "eps is {}, but must not be negative", eps);
  return eps;
}

Shape checked_shape(std::string_view layer, const Shape& shape) {
  if (shape.empty() || std::ranges::min(shape) < 1)
    fail(layer, "normalized_shape is {}, but must be one or more sizes of at least 1", shape);
  return shape;
}

/// As Python prints a tuple: "(3,)" or "(3, 4)".
std::string as_tuple(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape.begin(), shape.end(), ", "), shape.size() == 1 ? "," : "");
}

}  // namespace

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : normalized_shape_(checked_shape("LayerNorm", normalized_shape)),
      eps_(checked_eps("LayerNorm", options.eps)) {
  if (!options.elementwise_affine) return;
  weight_ = add_parameter("weight", ones(normalized_shape));
  if (options.bias) bias_ = add_parameter("bias", zeros(normalized_shape));
}

Tensor LayerNorm::forward(const Tensor& x) { return layer_norm(x, normalized_shape_, weight_, bias_, eps_); }

Tensor normalized_for(Layer& reader, LayerNorm& norm, const Tensor& x) {
  if (!is_autocast_enabled() || typeid(norm) != typeid(LayerNorm) || norm.has_forward_hooks() ||
      has_hooks_within(reader))
    return norm(x);
  const LayerCall call(norm);
  return rounded_layer_norm(x, norm.normalized_shape(), norm.weight(), norm.bias(), norm.eps());
}

void LayerNorm::set_eps(double eps) { eps_ = checked_eps("LayerNorm", eps); }

std::string LayerNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", as_tuple(normalized_shape_), repr::real(eps_),
                     repr::boolean(weight_.defined()));
}

Tensor LayerNorm2d::forward(const Tensor& x) {
  check_defined("LayerNorm2d", {"input", x});
  if (x.dim() != 4 || x.size(1) != normalized_shape()[0])
    fail("LayerNorm2d", "input is {}, but must be [N, {}, H, W]", x.shape(), normalized_shape()[0]);
  return LayerNorm::forward(x.permute({0, 2, 3, 1})).permute({0, 3, 1, 2});
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : normalized_shape_(checked_shape("RMSNorm", normalized_shape)), eps_(options.eps) {
  if (eps_) checked_eps("RMSNorm", *eps_);
  if (options.elementwise_affine) weight_ = add_parameter("weight", ones(normalized_shape));
}

Tensor RMSNorm::forward(const Tensor& x) { return rms_norm(x, normalized_shape_, weight_, eps_); }

std::string RMSNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", as_tuple(normalized_shape_),
                     eps_ ? repr::real(*eps_) : "None", repr::boolean(weight_.defined()));
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups_(num_groups), num_channels_(num_channels), eps_(checked_eps("GroupNorm", options.eps)) {
  if (num_channels < 1) fail("GroupNorm", "num_channels is {}, but must be at least 1", num_channels);
  if (num_groups < 1 || num_channels % num_groups != 0) {
    fail("GroupNorm", "num_groups is {}, but must be a positive divisor of the {} channels", num_groups,
         num_channels);
  }
  if (!options.affine) return;
  weight_ = add_parameter("weight", ones({num_channels}));
  bias_ = add_parameter("bias", zeros({num_channels}));
}

Tensor GroupNorm::forward(const Tensor& x) {
  check_defined("GroupNorm", {"input", x});
  if (x.dim() < 2 || x.size(1) != num_channels_)
    fail("GroupNorm", "input is {}, but must be [N, {}, ...]", x.shape(), num_channels_);
  return group_norm(x, num_groups_, weight_, bias_, eps_);
}

std::string GroupNorm::extra_repr() const {
  return fmt::format("{}, {}, eps={}, affine={}", num_groups_, num_channels_, repr::real(eps_),
                     repr::boolean(weight_.defined()));
}

}  // namespace wick::nn
