// The layers and initialisations that families of models share. Their keys are torchvision's.
#pragma once

#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/init.h"
#include "wick/nn/sequential.h"

namespace wick::nn::models {

class Head;

/// The `make` of a row whose model M is made of a layout and a head, whatever the images' size.
template <class M, class Layout>
auto maker(const Layout& layout) {
  return [layout](const Head& head, int64_t /*image_size*/) { return std::make_unique<M>(layout, head); };
}

/// The nearest multiple of `divisor`, or the one above if that would lose more than a tenth.
int64_t make_divisible(double channels, int64_t divisor = 8);

/// The mean over the pixels: [N, C, H, W] to [N, C].
Tensor global_average(const Tensor& x);

/// A convolution that keeps the size but for its stride. The batch norm beside it makes a bias pointless.
Conv2d padded_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1, int64_t groups = 1);

struct ConvNormOptions {
  int64_t stride = 1;
  int64_t groups = 1;
  Activation activation = Activation::relu;
  BatchNormOptions norm{};
};

/// Appends a padded_conv, a batch norm and, unless it is `none`, the activation.
void append_conv_norm_activation(Sequential& layers, int64_t in, int64_t out, int64_t kernel,
                                 const ConvNormOptions& options = {});
/// Those layers on their own.
Sequential conv_norm_activation(int64_t in, int64_t out, int64_t kernel, const ConvNormOptions& options = {});

/// The unit of GoogLeNet and Inception: `conv`, with normal weights of this deviation, a batch norm and a
/// ReLU.
Sequential inception_conv(Conv2d conv, double deviation);

/// Scales each channel of [N, C, H, W] by a gate, which two layers make of the channels' means.
class SqueezeExcitation : public Layer {
 public:
  SqueezeExcitation(int64_t channels, int64_t squeezed, Activation activation = Activation::relu,
                    Activation gate = Activation::sigmoid);
  Tensor forward(const Tensor& x) override;

 private:
  Conv2d& fc1_;
  Conv2d& fc2_;
  Activation activation_;
  Activation gate_;
};

/// The layers of a residual block, in turn. `branch(x, shortcut, activation)` leaves the sum and the
/// activation to the last one's kernel.
class Branch : public FusingLayer {
 public:
  Branch() : FusingLayer(typeid(Branch)) {}

  /// An empty name stands for the layer's position.
  template <std::derived_from<Layer> L>
  void append(L layer, const std::string& name = "") {
    layers_.push_back(&add(name.empty() ? std::to_string(layers_.size()) : name, std::move(layer)));
  }

 private:
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override;

  std::vector<Layer*> layers_;
};

/// A 1 x 1 convolution and a batch norm, with which a Branch ends.
Branch projection(int64_t in, int64_t out, const BatchNormOptions& norm = {});

/// A MobileNet's block: the child `name`, to whose result the input is added if the block `has_shortcut`.
class InvertedResidual : public Layer {
 public:
  InvertedResidual(const std::string& name, std::unique_ptr<FusingLayer> branch, bool has_shortcut);
  Tensor forward(const Tensor& x) override { return branch_(x, has_shortcut_ ? x : Tensor()); }

 private:
  FusingLayer& branch_;
  bool has_shortcut_;
};

struct ConvInitOptions {
  init::FanMode mode = init::FanMode::fan_out;
  bool zeroes_biases = true;
};

// These draw the weights of all such layers in the tree. A family calls them before it adds a head that a
// user's function made, which keeps its own initialisation.
/// He's normal distribution for ReLU.
void initialise_convolutions(Module& tree, ConvInitOptions options = {});
/// A normal distribution, and biases of zero.
void initialise_linear_layers(Module& tree, double deviation);

}  // namespace wick::nn::models
