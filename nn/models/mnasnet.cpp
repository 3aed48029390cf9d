// MnasNet-B1 (Tan and others, 2019), with torchvision's keys and initialisation.
#include "wick/nn/conv_norm_pair.h"
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"

namespace wick::nn::models {
namespace {

constexpr BatchNormOptions norm{.momentum = 1 - 0.9997};

struct Stage {
  double out;
  int64_t kernel, stride, expansion, depth;
};

struct Layout {
  /// The factor on every width but that of the features.
  double alpha;
  std::vector<Stage> stages{{24, 3, 2, 3, 3}, {40, 5, 2, 3, 3},  {80, 5, 2, 6, 3},
                            {96, 3, 1, 6, 2}, {192, 5, 2, 6, 4}, {320, 3, 1, 6, 1}};
  int64_t features = 1280;
};

/// A block's branch. Its keys count the ReLUs, which run in the batch norms' kernels.
class Bottleneck : public FusingLayer {
 public:
  Bottleneck(int64_t in, int64_t width, int64_t out, int64_t kernel, int64_t stride)
      : FusingLayer(typeid(Bottleneck)),
        expand_(add("0", padded_conv(in, width, 1))),
        expand_norm_(add("1", BatchNorm2d(width, norm))),
        depthwise_(add("3", padded_conv(width, width, kernel, stride, width))),
        depthwise_norm_(add("4", BatchNorm2d(width, norm))),
        project_(add("6", padded_conv(width, out, 1))),
        project_norm_(add("7", BatchNorm2d(out, norm))) {}

 private:
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override {
    const auto pair = ConvNormPair::find(expand_, expand_norm_, x, Activation::relu);
    const Tensor wide = pair ? (*pair)() : expand_norm_(expand_(x), Activation::relu);
    return project_norm_(project_(depthwise_norm_(depthwise_(wide), Activation::relu)), residual, activation);
  }

  Conv2d& expand_;
  BatchNorm2d& expand_norm_;
  Conv2d& depthwise_;
  BatchNorm2d& depthwise_norm_;
  Conv2d& project_;
  BatchNorm2d& project_norm_;
};

class MNASNet : public Model {
 public:
  MNASNet(const Layout& layout, const Head& head) {
    const int64_t stem = make_divisible(32 * layout.alpha);
    int64_t in = make_divisible(16 * layout.alpha);
    append_conv_norm_activation(layers_, 3, stem, 3, {.stride = 2, .norm = norm});
    append_conv_norm_activation(layers_, stem, stem, 3, {.groups = stem, .norm = norm});
    append_conv_norm_activation(layers_, stem, in, 1, {.activation = Activation::none, .norm = norm});
    for (const Stage& stage : layout.stages) {
      Sequential& blocks = layers_.append(Sequential());
      const int64_t out = make_divisible(stage.out * layout.alpha);
      for (int i = 0; i < stage.depth; ++i) {
        const int64_t stride = i == 0 ? stage.stride : 1;
        auto branch = std::make_unique<Bottleneck>(in, in * stage.expansion, out, stage.kernel, stride);
        blocks.append(InvertedResidual("layers", std::move(branch), stride == 1 && in == out));
        in = out;
      }
    }
    append_conv_norm_activation(layers_, in, layout.features, 1, {.norm = norm});
    initialise_convolutions(*this);
    classifier_.append(Dropout(0.2));
    classifier_.append(head(layout.features));
    set_classifier(classifier_, layout.features);
    if (head.is_plain()) {
      const auto& linear = dynamic_cast<const Linear&>(this->head());
      init::kaiming_uniform_(linear.weight(),
                             {.mode = init::FanMode::fan_out, .nonlinearity = init::Nonlinearity::sigmoid});
      init::zeros_(linear.bias());
    }
  }

 private:
  Tensor forward_features(const Tensor& x) override { return global_average(layers_(x)); }

  Sequential& layers_ = add("layers", Sequential());
  Sequential& classifier_ = add("classifier", Sequential());
};

ModelInfo row(const char* name, double alpha, int64_t resize_size) {
  return {.name = name, .make = maker<MNASNet>(Layout{alpha}), .resize_size = resize_size};
}

}  // namespace

namespace family {

std::vector<ModelInfo> mnasnet() {
  return {row("mnasnet0_5", 0.5, 256), row("mnasnet0_75", 0.75, 232), row("mnasnet1_0", 1, 256),
          row("mnasnet1_3", 1.3, 232)};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> mnasnet() {
  const Layout layout{0.25, {{32, 5, 2, 2, 2}}, 16};
  return {{.name = "miniature_mnasnet", .make = maker<MNASNet>(layout), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
