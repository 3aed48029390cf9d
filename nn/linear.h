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

 protected:
  std::string extra_repr() const override;

 private:
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;
  void build(int64_t in_features, DType dtype);

  int64_t out_features_;
  LinearOptions options_;
};

}  // namespace wick::nn
