// VGG (Simonyan and Zisserman, 2014), with torchvision's keys and initialisation.
#include "wick/nn/activation.h"
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// The convolutions in each stage.
  std::vector<int> depths;
  bool has_batch_norm;
  std::vector<int64_t> widths{64, 128, 256, 512, 512};
  int64_t pooled_side = 7;
  int64_t hidden = 4096;
};

class VGG : public Model {
 public:
  VGG(const Layout& layout, const Head& head) : pool_(add("avgpool", AdaptiveAvgPool2d(layout.pooled_side))) {
    int64_t in = 3;
    for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
      for (int i = 0; i < layout.depths[stage]; ++i) {
        initialise_convolutions(stages_.append(Conv2d(in, layout.widths[stage], 3, {.padding = 1})));
        in = layout.widths[stage];
        if (layout.has_batch_norm) stages_.append(BatchNorm2d(in));
        stages_.append(ReLU());
      }
      stages_.append(MaxPool2d(2));
    }
    for (const int64_t inputs : {in * layout.pooled_side * layout.pooled_side, layout.hidden}) {
      initialise_linear_layers(classifier_.append(Linear(inputs, layout.hidden)), 0.01);
      classifier_.append(ReLU());
      classifier_.append(Dropout());
    }
    classifier_.append(head(layout.hidden));
    set_classifier(classifier_, layout.hidden);
    if (head.is_plain()) initialise_linear_layers(this->head(), 0.01);
  }

 private:
  Tensor forward_features(const Tensor& x) override { return flatten(pool_(stages_(x)), 1); }

  Sequential& stages_ = add("features", Sequential());
  AdaptiveAvgPool2d& pool_;
  Sequential& classifier_ = add("classifier", Sequential());
};

}  // namespace

namespace family {

std::vector<ModelInfo> vgg() {
  const std::pair<std::string, std::vector<int>> variants[] = {{"vgg11", {1, 1, 2, 2, 2}},
                                                               {"vgg13", {2, 2, 2, 2, 2}},
                                                               {"vgg16", {2, 2, 3, 3, 3}},
                                                               {"vgg19", {2, 2, 4, 4, 4}}};
  std::vector<ModelInfo> rows;
  for (const auto& [name, depths] : variants) {
    for (const bool has_batch_norm : {false, true}) {
      rows.push_back({.name = name + (has_batch_norm ? "_bn" : ""),
                      .make = maker<VGG>(Layout{depths, has_batch_norm}),
                      .min_size = 32});
    }
  }
  return rows;
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> vgg() {
  const Layout layout{{1, 2}, true, {8, 16}, 3, 16};
  return {{.name = "miniature_vgg", .make = maker<VGG>(layout), .crop_size = 8}};
}

}  // namespace miniature
}  // namespace wick::nn::models
