// ConvNeXt (Liu et al., 2022), with torchvision's keys and initialisation.
#include <numeric>

#include "wick/nn/flatten.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/shortcut.h"
#include "wick/nn/models/transformer_blocks.h"
#include "wick/nn/pool.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// Of the first stage. Each later one has twice as many channels, and half the side.
  int64_t width;
  std::vector<int64_t> depths;
  double last_drop_chance;

  int64_t min_size() const { return patch << (depths.size() - 1); }

  static constexpr int64_t patch = 4;
};

constexpr double eps = 1e-6;

class CNBlock : public Layer {
 public:
  CNBlock(int64_t width, double drop_chance)
      : scale_(add_parameter("layer_scale", full({width, 1, 1}, 1e-6))),
        branch_(add("block",
                    Sequential{Conv2d(width, width, 7, {.padding = 3, .groups = width}), Permute::to_tokens(),
                               LayerNorm(width, {.eps = eps}), Linear(width, mlp_ratio * width), GELU(),
                               Linear(mlp_ratio * width, width), Permute::to_image()})),
        depth_(add("stochastic_depth", StochasticDepth(drop_chance))) {}

  Tensor forward(const Tensor& x) override { return add_to_shortcut(x, depth_, branch_(x), scale_); }

 private:
  Tensor scale_;
  Sequential& branch_;
  StochasticDepth& depth_;
};

class ConvNeXt : public Model {
 public:
  ConvNeXt(const Layout& layout, const Head& head) : min_size_(layout.min_size()) {
    int64_t width = layout.width;
    stages_.append(Sequential{Conv2d(3, width, Layout::patch, {.stride = Layout::patch}),
                              LayerNorm2d(width, {.eps = eps})});
    const int64_t blocks = std::reduce(layout.depths.begin(), layout.depths.end());
    int64_t block = 0;
    for (const int64_t depth : layout.depths) {
      if (block > 0) {
        stages_.append(
            Sequential{LayerNorm2d(width, {.eps = eps}), Conv2d(width, 2 * width, 2, {.stride = 2})});
        width *= 2;
      }
      Sequential& stage = stages_.append(Sequential());
      for (int64_t i = 0; i < depth; ++i)
        stage.append(CNBlock(width, drop_chance(layout.last_drop_chance, block++, blocks)));
    }
    initialise_normally(*this);
    classifier_.append(LayerNorm2d(width, {.eps = eps}));
    classifier_.append(Flatten());
    classifier_.append(head(width));
    set_classifier(classifier_, width);
    if (head.is_plain()) initialise_normally(this->head());
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    if (x.size(2) < min_size_ || x.size(3) < min_size_)
      refuse_size(*this, x, std::to_string(min_size_) + " or more");
    return pool_(stages_(x));
  }

  int64_t min_size_;
  Sequential& stages_ = add("features", Sequential());
  AdaptiveAvgPool2d& pool_ = add("avgpool", AdaptiveAvgPool2d(1));
  Sequential& classifier_ = add("classifier", Sequential());
};

ModelInfo row(const std::string& name, const Layout& layout, int64_t resize_size) {
  const auto make = [layout](const Head& head, int64_t /*image_size*/) {
    return std::make_unique<ConvNeXt>(layout, head);
  };
  return {.name = name, .make = make, .min_size = layout.min_size(), .resize_size = resize_size};
}

}  // namespace

namespace family {

std::vector<ModelInfo> convnext() {
  std::vector<ModelInfo> rows{row("convnext_tiny", {96, {3, 3, 9, 3}, 0.1}, 236),
                              row("convnext_small", {96, {3, 3, 27, 3}, 0.4}, 230),
                              row("convnext_base", {128, {3, 3, 27, 3}, 0.5}, 232),
                              row("convnext_large", {192, {3, 3, 27, 3}, 0.5}, 232)};
  for (ModelInfo& info : rows) info.weights = "hf:timm/" + info.name + ".fb_in1k";
  return rows;
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> convnext() {
  ModelInfo info = row("miniature_convnext", {8, {1, 1}, 0.2}, 16);
  info.crop_size = 16;
  return {info};
}

}  // namespace miniature
}  // namespace wick::nn::models
