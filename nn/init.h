// Initialisers. Each fills a tensor in place, records no gradient, and returns the tensor.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick::nn::init {

Tensor constant_(const Tensor& tensor, Scalar value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

enum class Nonlinearity : uint8_t { linear, conv2d, sigmoid, tanh, relu, leaky_relu, selu };
enum class FanMode : uint8_t { fan_in, fan_out };

/// The factor that keeps a signal's deviation through `nonlinearity`. Only leaky_relu reads the slope.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

struct KaimingOptions {
  /// The negative slope of leaky_relu.
  double a = 0;
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

// He's, for a weight [out, in, ...]: the deviation is gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options = {});

// Glorot's, which is Keras's default: the deviation is gain * sqrt(2 / (fan_in + fan_out)).
Tensor xavier_uniform_(const Tensor& weight, double gain = 1);
Tensor xavier_normal_(const Tensor& weight, double gain = 1);

}  // namespace wick::nn::init
