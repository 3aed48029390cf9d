#include "wick/nn/batch_norm.h"

#include "wick/nn/dry_run.h"
#include "wick/nn/repr.h"
#include "wick/ops/sync_batch_norm.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::nn {

BatchNorm::BatchNorm(bool is_2d, InputSize num_features, const BatchNormOptions& options)
    : FusingLayer(is_2d ? typeid(BatchNorm2d) : typeid(BatchNorm1d)), is_2d_(is_2d), options_(options) {
  set_eps(options.eps);
  if (!(options.momentum >= 0 && options.momentum <= 1)) {
    fail(name(), "momentum is {}, but must be in [0, 1]", options.momentum);
  }
  if (num_features) build(*num_features, DType::float32);
}

void BatchNorm::set_eps(double eps) {
  if (!(eps > 0)) fail(name(), "eps is {}, but must be positive", eps);
  options_.eps = eps;
}

void BatchNorm::build(int64_t num_features, DType dtype) {
  if (num_features < 1) fail(name(), "num_features is {}, but must be at least 1", num_features);
  if (options_.affine) {
    weight_ = add_parameter("weight", ones({num_features}, {.dtype = dtype}));
    bias_ = add_parameter("bias", zeros({num_features}, {.dtype = dtype}));
  }
  if (options_.track_running_stats) {
    running_mean_ = add_buffer("running_mean", zeros({num_features}, {.dtype = dtype}));
    running_var_ = add_buffer("running_var", ones({num_features}, {.dtype = dtype}));
    num_batches_tracked_ = add_buffer("num_batches_tracked", zeros({}, {.dtype = DType::int64}));
  }
  num_features_ = num_features;
}

Tensor BatchNorm::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  check_defined(name(), {"input", x});
  if (is_2d_ ? x.dim() != 4 : x.dim() != 2 && x.dim() != 3) {
    fail(name(), "input is {}, but must be {}", x.shape(), is_2d_ ? "[N, C, H, W]" : "[N, C] or [N, C, L]");
  }
  if (awaits_input_size()) build_for(*this, x, 1, std::bind_front(&BatchNorm::build, this));
  if (x.size(1) != num_features_) {
    fail(name(), "input {} has {} channels, but the layer expects {}", x.shape(), x.size(1),
         repr::input_size(num_features_));
  }
  // One value has no statistics, but a Sequential that tries its Input wants only the shape.
  if (is_dry_run() && !options_.track_running_stats && x.numel() == x.size(1)) return x;

  return sync_batch_norm(is_training() ? peers_ : nullptr, x, running_mean_, running_var_,
                         {.weight = weight_,
                          .bias = bias_,
                          .training = is_training() || !options_.track_running_stats,
                          .momentum = options_.momentum,
                          .eps = options_.eps,
                          .residual = residual},
                         activation, num_batches_tracked_);
}

const Tensor& BatchNorm::once_built(const Tensor& member) const {
  if (awaits_input_size()) fail_not_inferred(name());
  return member;
}

std::string BatchNorm::extra_repr() const {
  return fmt::format("{}, eps={}, momentum={}, affine={}, track_running_stats={}",
                     repr::input_size(num_features_), repr::real(options_.eps), repr::real(options_.momentum),
                     repr::boolean(options_.affine), repr::boolean(options_.track_running_stats));
}

}  // namespace wick::nn
