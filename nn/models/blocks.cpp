#include "wick/nn/models/blocks.h"

#include <algorithm>

#include "wick/nn/activation.h"
#include "wick/nn/linear.h"
#include "wick/ops/binary.h"
#include "wick/ops/epilogue.h"
#include "wick/ops/pool.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/error.h"

namespace wick::nn::models {
namespace {

/// Null for `none`.
std::unique_ptr<Layer> layer_of(Activation activation) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return std::make_unique<ReLU>();
    case Activation::relu6: return std::make_unique<ReLU6>();
    case Activation::sigmoid: return std::make_unique<Sigmoid>();
    case Activation::tanh: return std::make_unique<Tanh>();
    case Activation::silu: return std::make_unique<SiLU>();
    case Activation::hardsigmoid: return std::make_unique<Hardsigmoid>();
    case Activation::hardswish: return std::make_unique<Hardswish>();
    case Activation::gelu: return std::make_unique<GELU>();
    case Activation::gelu_tanh: return std::make_unique<GELU>(GeluOptions{GeluApproximation::tanh});
  }
  return nullptr;
}

void zero_bias(const nn::detail::Weighted& layer) {
  if (layer.bias().defined()) init::zeros_(layer.bias());
}

}  // namespace

int64_t make_divisible(double channels, int64_t divisor) {
  const int64_t nearest = std::max(
      divisor, static_cast<int64_t>(channels + static_cast<double>(divisor) / 2) / divisor * divisor);
  return static_cast<double>(nearest) < 0.9 * channels ? nearest + divisor : nearest;
}

Tensor global_average(const Tensor& x) { return flatten(adaptive_avg_pool2d(x, 1), 1); }

Conv2d padded_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride, int64_t groups) {
  return {in, out, kernel, {.stride = stride, .padding = (kernel - 1) / 2, .groups = groups, .bias = false}};
}

void append_conv_norm_activation(Sequential& layers, int64_t in, int64_t out, int64_t kernel,
                                 const ConvNormOptions& options) {
  layers.append(padded_conv(in, out, kernel, options.stride, options.groups));
  layers.append(BatchNorm2d(out, options.norm));
  if (std::unique_ptr<Layer> activation = layer_of(options.activation)) layers.append(std::move(activation));
}

Sequential conv_norm_activation(int64_t in, int64_t out, int64_t kernel, const ConvNormOptions& options) {
  Sequential layers;
  append_conv_norm_activation(layers, in, out, kernel, options);
  return layers;
}

Sequential inception_conv(Conv2d conv, double deviation) {
  init::normal_(conv.weight(), 0, deviation);
  const int64_t out = conv.weight().size(0);
  return Sequential{Named("conv", std::move(conv)), Named("bn", BatchNorm2d(out, {.eps = 1e-3})),
                    Named("relu", ReLU())};
}

SqueezeExcitation::SqueezeExcitation(int64_t channels, int64_t squeezed, Activation activation,
                                     Activation gate)
    : fc1_(add("fc1", Conv2d(channels, squeezed, 1))),
      fc2_(add("fc2", Conv2d(squeezed, channels, 1))),
      activation_(activation),
      gate_(gate) {}

Tensor SqueezeExcitation::forward(const Tensor& x) {
  return x * fc2_(fc1_(adaptive_avg_pool2d(x, 1), activation_), gate_);
}

Tensor Branch::forward_fused(const Tensor& x, const Tensor& residual, Activation activation) {
  Tensor y = x;
  for (size_t i = 0; i + 1 < layers_.size(); ++i) y = (*layers_[i])(y);
  if (auto* const last = dynamic_cast<FusingLayer*>(layers_.back())) return (*last)(y, residual, activation);
  y = (*layers_.back())(y);
  return activate(activation, residual.defined() ? y + residual : y);
}

Branch projection(int64_t in, int64_t out, const BatchNormOptions& norm) {
  Branch layers;
  layers.append(padded_conv(in, out, 1));
  layers.append(BatchNorm2d(out, norm));
  return layers;
}

InvertedResidual::InvertedResidual(const std::string& name, std::unique_ptr<FusingLayer> branch,
                                   bool has_shortcut)
    : branch_(add(name, std::move(branch))), has_shortcut_(has_shortcut) {}

void initialise_convolutions(Module& tree, ConvInitOptions options) {
  for (const NamedModule& named : tree.named_modules()) {
    if (const auto* const layer = dynamic_cast<const Conv2d*>(&named.module)) {
      init::kaiming_normal_(layer->weight(),
                            {.mode = options.mode, .nonlinearity = init::Nonlinearity::relu});
      if (options.zeroes_biases) zero_bias(*layer);
    }
  }
}

void initialise_linear_layers(Module& tree, double deviation) {
  for (const NamedModule& named : tree.named_modules()) {
    if (const auto* const layer = dynamic_cast<const Linear*>(&named.module)) {
      init::normal_(layer->weight(), 0, deviation);
      zero_bias(*layer);
    }
  }
}

}  // namespace wick::nn::models
