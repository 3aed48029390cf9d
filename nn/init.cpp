#include "wick/nn/init.h"

#include <cmath>
#include <numbers>

#include "wick/nn/inference.h"
#include "wick/tensor/check.h"
#include "wick/tensor/grad_mode.h"

namespace wick::nn::init {
namespace {

struct Fans {
  double in;
  double out;
};

Fans fans(std::string_view op, const Tensor& weight) {
  check_floating(op, {"weight", weight});
  if (weight.dim() < 2)
    fail(op, "weight is {}, but needs at least 2 dimensions to have fans", weight.shape());
  int64_t window = 1;
  for (int64_t dim = 2; dim < weight.dim(); ++dim) window *= weight.size(dim);
  return {.in = static_cast<double>(weight.size(1) * window),
          .out = static_cast<double>(weight.size(0) * window)};
}

double kaiming_deviation(std::string_view op, const Tensor& weight, const KaimingOptions& options) {
  const Fans fan = fans(op, weight);
  return calculate_gain(options.nonlinearity, options.a) /
         std::sqrt(options.mode == FanMode::fan_in ? fan.in : fan.out);
}

double xavier_deviation(std::string_view op, const Tensor& weight, double gain) {
  const Fans fan = fans(op, weight);
  if (!(gain >= 0)) fail(op, "gain is {}, but must not be negative", gain);
  return gain * std::sqrt(2 / (fan.in + fan.out));
}

// An empty weight has an infinite deviation, and nothing to fill.
Tensor fill_uniform(const Tensor& weight, double deviation) {
  const double bound = std::numbers::sqrt3 * deviation;
  return weight.numel() == 0 ? weight : uniform_(weight, -bound, bound);
}

Tensor fill_normal(const Tensor& weight, double deviation) {
  return weight.numel() == 0 ? weight : normal_(weight, 0, deviation);
}

}  // namespace

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGrad no_grad;
  return tensor.fill_(value);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }

Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, double a, double b) {
  const NoGrad no_grad;
  return SkipInit::is_active() ? tensor.zero_() : tensor.uniform_(a, b);
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const NoGrad no_grad;
  return SkipInit::is_active() ? tensor.zero_() : tensor.normal_(mean, std);
}

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  return fill_uniform(weight, kaiming_deviation("kaiming_uniform_", weight, options));
}

Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  return fill_normal(weight, kaiming_deviation("kaiming_normal_", weight, options));
}

Tensor xavier_uniform_(const Tensor& weight, double gain) {
  return fill_uniform(weight, xavier_deviation("xavier_uniform_", weight, gain));
}

Tensor xavier_normal_(const Tensor& weight, double gain) {
  return fill_normal(weight, xavier_deviation("xavier_normal_", weight, gain));
}

}  // namespace wick::nn::init
