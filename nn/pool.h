// Pooling layers, for [N, C, H, W] or [C, H, W].
#pragma once

#include "wick/nn/fusing_layer.h"
#include "wick/ops/pool.h"

namespace wick::nn {

class MaxPool2d : public FusingLayer {
 public:
  explicit MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options = {})
      : FusingLayer(typeid(MaxPool2d)), kernel_size_(kernel_size), options_(options) {}

 protected:
  std::string extra_repr() const override;

 private:
  friend struct ConvPoolPair;

  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;
  bool commutes_with(Activation activation) const override;

  Size2d kernel_size_;
  MaxPool2dOptions options_;
};

class AvgPool2d : public Layer {
 public:
  explicit AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}
  Tensor forward(const Tensor& x) override { return avg_pool2d(x, kernel_size_, options_); }

 protected:
  std::string extra_repr() const override;

 private:
  Size2d kernel_size_;
  AvgPool2dOptions options_;
};

class AdaptiveAvgPool2d : public Layer {
 public:
  explicit AdaptiveAvgPool2d(Size2d output_size) : output_size_(output_size) {}
  Tensor forward(const Tensor& x) override { return adaptive_avg_pool2d(x, output_size_); }

 protected:
  std::string extra_repr() const override;

 private:
  Size2d output_size_;
};

}  // namespace wick::nn
