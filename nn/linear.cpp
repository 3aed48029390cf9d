#include "wick/nn/linear.h"

#include "wick/nn/dry_run.h"
#include "wick/nn/repr.h"
#include "wick/ops/matmul.h"
#include "wick/tensor/check.h"

namespace wick::nn {

Linear::Linear(InputSize in_features, int64_t out_features, LinearOptions options)
    : Weighted(typeid(Linear)), out_features_(out_features), options_(options) {
  if (out_features < 0) fail("Linear", "out_features is {}, but must not be negative", out_features);
  if (in_features) build(*in_features, DType::float32);
}

void Linear::build(int64_t in_features, DType dtype) {
  if (in_features < 0) {
    fail("Linear", "in_features is {}, but must not be negative: nn::infer leaves it open", in_features);
  }
  add_weights({out_features_, in_features}, MemoryFormat::contiguous, dtype, options_.bias);
}

Tensor Linear::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  if (awaits_input_size()) build_for(*this, x, -1, std::bind_front(&Linear::build, this));
  return linear(x, weight_, bias_, activation, residual);
}

std::string Linear::extra_repr() const {
  return fmt::format("in_features={}, out_features={}, bias={}",
                     repr::input_size(awaits_input_size() ? infer : weight_.size(1)), out_features_,
                     repr::boolean(options_.bias));
}

}  // namespace wick::nn
