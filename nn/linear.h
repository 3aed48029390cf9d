// The fully connected layer: [..., in_features] to [..., out_features].
#pragma once

#include "wick/nn/infer.h"
#include "wick/nn/weighted.h"
#include "wick/ops/relu.h"

namespace wick::nn {

struct LinearOptions {
  bool bias = true;
};

/// Its weight() is [out_features, in_features].
class Linear : public detail::Weighted {
 public:
  Linear(InputSize in_features, int64_t out_features, LinearOptions options = {});

  Tensor forward(const Tensor& x) override { return (*this)(x, Activation::none); }
  using Layer::operator();
  /// The product and an activation as one op. It does not go through forward().
  Tensor operator()(const Tensor& x, Activation activation);

 protected:
  std::string extra_repr() const override;

 private:
  void build(int64_t in_features, DType dtype);

  int64_t out_features_;
  LinearOptions options_;
};

}  // namespace wick::nn
