// DenseNet (Huang and others, 2017), with torchvision's keys and initialisation.
#include "wick/nn/activation.h"
#include "wick/nn/dry_run.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/channel_buffer.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// The channels that each layer adds.
  int64_t growth;
  /// The layers in each block.
  std::vector<int> depths;
};

constexpr int64_t bottleneck_expansion = 4;

void append_norm_relu(Sequential& layers, const std::string& suffix, int64_t channels) {
  layers.append(Named("norm" + suffix, BatchNorm2d(channels)));
  layers.append(Named("relu" + suffix, ReLU()));
}

void append_norm_relu_conv(Sequential& layers, const std::string& suffix, int64_t in, int64_t out,
                           int64_t kernel) {
  append_norm_relu(layers, suffix, in);
  layers.append(Named("conv" + suffix, padded_conv(in, out, kernel)));
}

/// Each layer sees the block's input and what all the layers before it have added.
class DenseBlock : public Layer {
 public:
  DenseBlock(int64_t in, int64_t growth, int depth) : added_(depth * growth) {
    for (int i = 0; i < depth; ++i) {
      Sequential& layer = add("denselayer" + std::to_string(i + 1), Sequential());
      append_norm_relu_conv(layer, "1", in + i * growth, bottleneck_expansion * growth, 1);
      append_norm_relu_conv(layer, "2", bottleneck_expansion * growth, growth, 3);
      layers_.push_back(&layer);
    }
  }

  Tensor forward(const Tensor& x) override {
    // A record tells its values apart by their memory, so there each concatenation gets its own.
    // A hook may change the result in place, which would change what the layers have saved.
    ChannelBuffer features(x, is_dry_run() || has_forward_hooks() ? 0 : added_);
    for (Layer* const layer : layers_) features.append((*layer)(features.joined()));
    return features.joined();
  }

 private:
  int64_t added_;
  std::vector<Layer*> layers_;
};

class DenseNet : public Model {
 public:
  DenseNet(const Layout& layout, const Head& head) {
    int64_t channels = 2 * layout.growth;
    stages_.append(Named("conv0", padded_conv(3, channels, 7, 2)));
    append_norm_relu(stages_, "0", channels);
    stages_.append(Named("pool0", MaxPool2d(3, {.stride = 2, .padding = 1})));
    for (size_t i = 0; i < layout.depths.size(); ++i) {
      if (i > 0) {
        Sequential& transition = stages_.append(Named("transition" + std::to_string(i), Sequential()));
        append_norm_relu_conv(transition, "", channels, channels / 2, 1);
        transition.append(Named("pool", AvgPool2d(2)));
        channels /= 2;
      }
      stages_.append(
          Named("denseblock" + std::to_string(i + 1), DenseBlock(channels, layout.growth, layout.depths[i])));
      channels += layout.depths[i] * layout.growth;
    }
    append_norm_relu(stages_, "5", channels);
    initialise_convolutions(*this, {.mode = init::FanMode::fan_in});
    set_head(add("classifier", head(channels)), channels);
    if (head.is_plain()) init::zeros_(dynamic_cast<const Linear&>(this->head()).bias());
  }

 private:
  Tensor forward_features(const Tensor& x) override { return global_average(stages_(x)); }

  Sequential& stages_ = add("features", Sequential());
};

ModelInfo row(const std::string& name, const Layout& layout) {
  return {.name = name,
          .make = maker<DenseNet>(layout),
          .weights = "hf:timm/" + name + ".tv_in1k",
          .min_size = 29};
}

}  // namespace

namespace family {

std::vector<ModelInfo> densenet() {
  return {row("densenet121", {32, {6, 12, 24, 16}}), row("densenet161", {48, {6, 12, 36, 24}}),
          row("densenet169", {32, {6, 12, 32, 32}}), row("densenet201", {32, {6, 12, 48, 32}})};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> densenet() {
  return {{.name = "miniature_densenet", .make = maker<DenseNet>(Layout{4, {2, 1}}), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
