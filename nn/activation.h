// Activation functions as layers.
#pragma once

#include "wick/nn/module.h"
#include "wick/ops/relu.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"

namespace wick::nn {

class ReLU : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return relu(x); }
};

class ReLU6 : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return relu6(x); }
};

class LeakyReLU : public Layer {
 public:
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  Tensor forward(const Tensor& x) override { return leaky_relu(x, negative_slope_); }

 protected:
  std::string extra_repr() const override;

 private:
  double negative_slope_;
};

class GELU : public Layer {
 public:
  GELU() = default;
  explicit GELU(GeluOptions options) : options_(options) {}
  Tensor forward(const Tensor& x) override { return gelu(x, options_); }

 protected:
  std::string extra_repr() const override;

 private:
  GeluOptions options_;
};

class SiLU : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return silu(x); }
};

class Hardswish : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return hardswish(x); }
};

class Hardsigmoid : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return hardsigmoid(x); }
};

class Sigmoid : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return sigmoid(x); }
};

class Tanh : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return tanh(x); }
};

class Softmax : public Layer {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& x) override { return softmax(x, dim_); }

 protected:
  std::string extra_repr() const override;

 private:
  int64_t dim_;
};

class LogSoftmax : public Layer {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  Tensor forward(const Tensor& x) override { return log_softmax(x, dim_); }

 protected:
  std::string extra_repr() const override;

 private:
  int64_t dim_;
};

}  // namespace wick::nn
