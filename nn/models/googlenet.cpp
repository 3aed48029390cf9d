// GoogLeNet (Szegedy and others, 2015), with torchvision's batch norm, keys and initialisation.
#include <array>

#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

constexpr double deviation = 0.01;

struct Block {
  const char* name;
  /// The channels of the first branch, of the two layers in each of the next two, and of the pooled one.
  std::array<int64_t, 6> widths;
  /// The side of the pool before the block, or 0.
  int64_t pool = 0;
  bool has_auxiliary_head = false;
};

struct Layout {
  int64_t stem_channels;
  std::vector<Block> blocks;
  int64_t auxiliary_channels;
  int64_t auxiliary_features;
};

Sequential conv(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1) {
  return inception_conv(padded_conv(in, out, kernel, stride), deviation);
}

/// The bias keeps its default.
void initialise(const Layer& linear) {
  init::normal_(dynamic_cast<const Linear&>(linear).weight(), 0, deviation);
}

class Inception : public Layer {
 public:
  Inception(int64_t in, const std::array<int64_t, 6>& widths)
      // The paper's third branch is 5 x 5, but torchvision's weights were trained with 3 x 3.
      : branches_{
            &add("branch1", conv(in, widths[0], 1)),
            &add("branch2", Sequential{conv(in, widths[1], 1), conv(widths[1], widths[2], 3)}),
            &add("branch3", Sequential{conv(in, widths[3], 1), conv(widths[3], widths[4], 3)}),
            &add("branch4", Sequential{MaxPool2d(3, {.stride = 1, .padding = 1}), conv(in, widths[5], 1)})} {}

  Tensor forward(const Tensor& x) override {
    std::vector<Tensor> results;
    for (Layer* const branch : branches_) results.push_back((*branch)(x));
    return cat(results, 1);
  }

 private:
  std::array<Layer*, 4> branches_;
};

struct InceptionAux : Layer {
  static constexpr int64_t pooled_side = 4;

  InceptionAux(int64_t in, const Layout& layout, const Head& head)
      : reduce(add("conv", conv(in, layout.auxiliary_channels, 1))),
        fc1(add("fc1",
                Linear(layout.auxiliary_channels * pooled_side * pooled_side, layout.auxiliary_features))),
        fc2(add("fc2", head(layout.auxiliary_features))) {
    initialise(fc1);
    if (head.is_plain()) initialise(fc2);
  }

  Tensor forward(const Tensor& x) override {
    return fc2(dropout(fc1(flatten(reduce(adaptive_avg_pool2d(x, pooled_side)), 1), Activation::relu)));
  }

  Layer& reduce;
  Linear& fc1;
  Layer& fc2;
  Dropout& dropout = add("dropout", Dropout(0.7));
};

class GoogLeNet : public Model {
 public:
  GoogLeNet(const Layout& layout, const Head& head) {
    int pools = 0;
    const auto append_pool = [&](int64_t side) {
      trunk_.push_back(
          {&add("maxpool" + std::to_string(++pools), MaxPool2d(side, {.stride = 2, .ceil_mode = true}))});
    };
    const int64_t stem = layout.stem_channels;
    int64_t in = 3 * stem;
    trunk_.push_back({&add("conv1", conv(3, stem, 7, 2))});
    append_pool(3);
    trunk_.push_back({&add("conv2", conv(stem, stem, 1))});
    trunk_.push_back({&add("conv3", conv(stem, in, 3))});

    // The auxiliary heads' keys come after those of all the blocks.
    std::vector<std::pair<size_t, int64_t>> tapped;
    for (const Block& block : layout.blocks) {
      if (block.pool != 0) append_pool(block.pool);
      trunk_.push_back({&add(block.name, Inception(in, block.widths))});
      in = block.widths[0] + block.widths[2] + block.widths[4] + block.widths[5];
      if (block.has_auxiliary_head) tapped.emplace_back(trunk_.size() - 1, in);
    }
    for (size_t i = 0; i < tapped.size(); ++i) {
      const auto [step, channels] = tapped[i];
      InceptionAux& branch = add("aux" + std::to_string(i + 1), InceptionAux(channels, layout, head));
      add_auxiliary_head(branch, branch.fc2, layout.auxiliary_features, {.loss_weight = 0.3});
      trunk_[step].auxiliary = &branch;
    }

    dropout_ = &add("dropout", Dropout(0.2));
    set_head(add("fc", head(in)), in);
    if (head.is_plain()) initialise(this->head());
  }

 private:
  struct Step {
    Layer* layer;
    Layer* auxiliary = nullptr;
  };

  Tensor forward_features(const Tensor& x) override {
    Tensor y = x;
    for (const Step& step : trunk_) {
      y = (*step.layer)(y);
      if (step.auxiliary != nullptr) run_auxiliary(*step.auxiliary, y);
    }
    return (*dropout_)(global_average(y));
  }

  std::vector<Step> trunk_;
  Layer* dropout_;
};

}  // namespace

namespace family {

std::vector<ModelInfo> googlenet() {
  const Layout layout{64,
                      {{"inception3a", {64, 96, 128, 16, 32, 32}, 3},
                       {"inception3b", {128, 128, 192, 32, 96, 64}},
                       {"inception4a", {192, 96, 208, 16, 48, 64}, 3, true},
                       {"inception4b", {160, 112, 224, 24, 64, 64}},
                       {"inception4c", {128, 128, 256, 24, 64, 64}},
                       {"inception4d", {112, 144, 288, 32, 64, 64}, 0, true},
                       {"inception4e", {256, 160, 320, 32, 128, 128}},
                       {"inception5a", {256, 160, 320, 32, 128, 128}, 2},
                       {"inception5b", {384, 192, 384, 48, 128, 128}}},
                      128,
                      1024};
  return {{.name = "googlenet", .make = maker<GoogLeNet>(layout), .min_size = 15}};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> googlenet() {
  const Layout layout{4, {{"inception3a", {4, 4, 4, 4, 4, 4}, 3, true}}, 4, 16};
  return {{.name = "miniature_googlenet", .make = maker<GoogLeNet>(layout), .crop_size = 24}};
}

}  // namespace miniature
}  // namespace wick::nn::models
