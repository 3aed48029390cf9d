// Activation functions as layers.
#pragma once

#include <typeinfo>

#include "wick/nn/module.h"
#include "wick/ops/relu.h"
#include "wick/ops/softmax.h"
#include "wick/ops/unary.h"

namespace wick::nn {

class Sequential;

namespace detail {

/// A layer that is an Activation, and which a Sequential can thus hand to a neighbour.
class ActivationLayer : public Layer {
 public:
  Tensor forward(const Tensor& x) override;

 protected:
  /// A subclass of `type` might do anything, so it is never fused.
  ActivationLayer(const std::type_info& type, Activation activation)
      : type_(&type), activation_(activation) {}
  Activation activation() const { return activation_; }

 private:
  friend class nn::Sequential;

  const std::type_info* type_;
  Activation activation_;
};

}  // namespace detail

class ReLU : public detail::ActivationLayer {
 public:
  ReLU() : ActivationLayer(typeid(ReLU), Activation::relu) {}
};

class ReLU6 : public detail::ActivationLayer {
 public:
  ReLU6() : ActivationLayer(typeid(ReLU6), Activation::relu6) {}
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

class GELU : public detail::ActivationLayer {
 public:
  GELU() : GELU(GeluOptions()) {}
  explicit GELU(GeluOptions options)
      : ActivationLayer(typeid(GELU), options.approximate == GeluApproximation::tanh ? Activation::gelu_tanh
                                                                                     : Activation::gelu) {}

 protected:
  std::string extra_repr() const override;
};

class SiLU : public detail::ActivationLayer {
 public:
  SiLU() : ActivationLayer(typeid(SiLU), Activation::silu) {}
};

class Hardswish : public detail::ActivationLayer {
 public:
  Hardswish() : ActivationLayer(typeid(Hardswish), Activation::hardswish) {}
};

class Hardsigmoid : public detail::ActivationLayer {
 public:
  Hardsigmoid() : ActivationLayer(typeid(Hardsigmoid), Activation::hardsigmoid) {}
};

class Sigmoid : public detail::ActivationLayer {
 public:
  Sigmoid() : ActivationLayer(typeid(Sigmoid), Activation::sigmoid) {}
};

class Tanh : public detail::ActivationLayer {
 public:
  Tanh() : ActivationLayer(typeid(Tanh), Activation::tanh) {}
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
