// EfficientNet and EfficientNetV2 (Tan and Le, 2019 and 2021), with torchvision's keys and initialisation.
#include <cmath>

#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/shortcut.h"

namespace wick::nn::models {
namespace {

constexpr Activation silu = Activation::silu;
/// The blocks' chances of being dropped rise evenly from 0 towards this.
constexpr double stochastic_depth_limit = 0.2;

struct Stage {
  int64_t expansion, kernel, stride, out, depth;
  /// One full convolution stands for the widening and the depthwise filter, and there is no gate.
  bool is_fused = false;
};

struct Layout {
  int64_t stem_channels;
  std::vector<Stage> stages;
  int64_t features;
  double dropout;
  BatchNormOptions norm;
};

class MBConv : public Layer {
 public:
  MBConv(int64_t in, const Stage& stage, int64_t stride, double drop, const BatchNormOptions& norm)
      : stochastic_depth_(add("stochastic_depth", StochasticDepth(drop))),
        has_shortcut_(stride == 1 && in == stage.out) {
    const int64_t width = in * stage.expansion;
    if (stage.is_fused) {
      block_.append(
          conv_norm_activation(in, width == in ? stage.out : width, stage.kernel, {stride, 1, silu, norm}));
      if (width == in) return;
    } else {
      if (width != in) block_.append(conv_norm_activation(in, width, 1, {.activation = silu, .norm = norm}));
      block_.append(conv_norm_activation(width, width, stage.kernel, {stride, width, silu, norm}));
      block_.append(SqueezeExcitation(width, in / 4, silu));
    }
    block_.append(projection(width, stage.out, norm));
  }

  Tensor forward(const Tensor& x) override {
    if (!has_shortcut_) return block_(x);
    const bool drops = stochastic_depth_.is_training() && stochastic_depth_.p() > 0;
    return drops || stochastic_depth_.has_forward_hooks() ? add_to_shortcut(x, stochastic_depth_, block_(x))
                                                          : block_(x, x);
  }

 private:
  Branch& block_ = add("block", Branch());
  StochasticDepth& stochastic_depth_;
  bool has_shortcut_;
};

class EfficientNet : public Model {
 public:
  EfficientNet(const Layout& layout, const Head& head) {
    int64_t in = layout.stem_channels;
    stages_.append(conv_norm_activation(3, in, 3, {.stride = 2, .activation = silu, .norm = layout.norm}));
    double all_blocks = 0;
    for (const Stage& stage : layout.stages) all_blocks += static_cast<double>(stage.depth);
    int position = 0;
    for (const Stage& stage : layout.stages) {
      Sequential& blocks = stages_.append(Sequential());
      for (int i = 0; i < stage.depth; ++i) {
        const double drop = stochastic_depth_limit * position++ / all_blocks;
        blocks.append(MBConv(in, stage, i == 0 ? stage.stride : 1, drop, layout.norm));
        in = stage.out;
      }
    }
    stages_.append(conv_norm_activation(in, layout.features, 1, {.activation = silu, .norm = layout.norm}));
    initialise_convolutions(*this);
    classifier_.append(Dropout(layout.dropout));
    classifier_.append(head(layout.features));
    set_classifier(classifier_, layout.features);
    if (head.is_plain()) {
      const auto& linear = dynamic_cast<const Linear&>(this->head());
      const double bound = 1 / std::sqrt(static_cast<double>(linear.weight().size(0)));
      init::uniform_(linear.weight(), -bound, bound);
      init::zeros_(linear.bias());
    }
  }

 private:
  Tensor forward_features(const Tensor& x) override { return global_average(stages_(x)); }

  Sequential& stages_ = add("features", Sequential());
  Sequential& classifier_ = add("classifier", Sequential());
};

/// B0, with its widths and depths multiplied.
struct Scaled {
  const char* name;
  double width, depth, dropout;
  BatchNormOptions norm;
  const char* weights;
  int64_t crop_size, resize_size;
  bool is_bicubic = true;
};

constexpr BatchNormOptions slow_norm{.eps = 1e-3, .momentum = 0.01};
constexpr Scaled scaled[] = {
    {"efficientnet_b0", 1.0, 1.0, 0.2, {}, "hf:timm/efficientnet_b0.ra_in1k", 224, 256},
    {"efficientnet_b1", 1.0, 1.1, 0.2, {}, "hf:timm/efficientnet_b1.ft_in1k", 240, 255, false},
    {"efficientnet_b2", 1.1, 1.2, 0.3, {}, "hf:timm/efficientnet_b2.ra_in1k", 288, 288},
    {"efficientnet_b3", 1.2, 1.4, 0.3, {}, "hf:timm/efficientnet_b3.ra2_in1k", 300, 320},
    {"efficientnet_b4", 1.4, 1.8, 0.4, {}, "hf:timm/efficientnet_b4.ra2_in1k", 380, 384},
    {"efficientnet_b5", 1.6, 2.2, 0.4, slow_norm, "", 456, 456},
    {"efficientnet_b6", 1.8, 2.6, 0.5, slow_norm, "", 528, 528},
    {"efficientnet_b7", 2.0, 3.1, 0.5, slow_norm, "", 600, 600}};

ModelInfo v1_row(const Scaled& variant) {
  std::vector<Stage> stages{{1, 3, 1, 16, 1},  {6, 3, 2, 24, 2},  {6, 5, 2, 40, 2}, {6, 3, 2, 80, 3},
                            {6, 5, 1, 112, 3}, {6, 5, 2, 192, 4}, {6, 3, 1, 320, 1}};
  for (Stage& stage : stages) {
    stage.out = make_divisible(static_cast<double>(stage.out) * variant.width);
    stage.depth = static_cast<int64_t>(std::ceil(static_cast<double>(stage.depth) * variant.depth));
  }
  const Layout layout{make_divisible(32 * variant.width), stages, 4 * stages.back().out, variant.dropout,
                      variant.norm};
  return {.name = variant.name,
          .make = maker<EfficientNet>(layout),
          .weights = variant.weights,
          .crop_size = variant.crop_size,
          .resize_size = variant.resize_size,
          .is_bicubic = variant.is_bicubic};
}

ModelInfo v2_row(const char* name, double dropout, int64_t size, const std::vector<Stage>& stages) {
  const Layout layout{stages.front().out, stages, 1280, dropout, {.eps = 1e-3}};
  return {.name = name, .make = maker<EfficientNet>(layout), .crop_size = size, .resize_size = size};
}

}  // namespace

namespace family {

std::vector<ModelInfo> efficientnet() {
  std::vector<ModelInfo> rows;
  for (const Scaled& variant : scaled) rows.push_back(v1_row(variant));
  rows.push_back(v2_row("efficientnet_v2_s", 0.2, 384,
                        {{1, 3, 1, 24, 2, true},
                         {4, 3, 2, 48, 4, true},
                         {4, 3, 2, 64, 4, true},
                         {4, 3, 2, 128, 6},
                         {6, 3, 1, 160, 9},
                         {6, 3, 2, 256, 15}}));
  rows.push_back(v2_row("efficientnet_v2_m", 0.3, 480,
                        {{1, 3, 1, 24, 3, true},
                         {4, 3, 2, 48, 5, true},
                         {4, 3, 2, 80, 5, true},
                         {4, 3, 2, 160, 7},
                         {6, 3, 1, 176, 14},
                         {6, 3, 2, 304, 18},
                         {6, 3, 1, 512, 5}}));
  ModelInfo& large = rows.emplace_back(v2_row("efficientnet_v2_l", 0.4, 480,
                                              {{1, 3, 1, 32, 4, true},
                                               {4, 3, 2, 64, 7, true},
                                               {4, 3, 2, 96, 7, true},
                                               {4, 3, 2, 192, 10},
                                               {6, 3, 1, 224, 19},
                                               {6, 3, 2, 384, 25},
                                               {6, 3, 1, 640, 7}}));
  large.is_bicubic = true;
  large.mean = large.std = {0.5, 0.5, 0.5};
  return rows;
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> efficientnet() {
  const Layout layout{8, {{1, 3, 1, 8, 1, true}, {2, 3, 2, 8, 1, true}, {2, 5, 1, 8, 1}}, 16, 0.2, {}};
  return {{.name = "miniature_efficientnet", .make = maker<EfficientNet>(layout), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
