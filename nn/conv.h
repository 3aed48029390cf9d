// The convolution layer: [N, in_channels, H, W] to [N, out_channels, H', W'].
#pragma once

#include "wick/nn/infer.h"
#include "wick/nn/weighted.h"
#include "wick/ops/conv.h"

namespace wick::nn {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Its weight() is [out_channels, in_channels / groups, R, S], channels-last in memory.
class Conv2d : public detail::Weighted {
 public:
  Conv2d(InputSize in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options = {});

 protected:
  std::string extra_repr() const override;

 private:
  friend class ConvNormPair;
  friend struct ConvPoolPair;

  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;
  bool is_built() const { return weight_.defined(); }
  void build(int64_t in_channels, DType dtype);

  int64_t out_channels_;
  Size2d kernel_size_;
  Conv2dOptions options_;
};

}  // namespace wick::nn
