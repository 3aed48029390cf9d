// VGG (Simonyan and Zisserman, 2014), with torchvision's keys and initialisation.
#include <array>

#include "wick/nn/activation.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/dropout.h"
#include "wick/nn/init.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/nn/sequential.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

/// The convolutions in each stage.
using Depths = std::array<int, 5>;

constexpr std::array<int64_t, 5> widths{64, 128, 256, 512, 512};
constexpr int64_t pooled_side = 7;
constexpr int64_t hidden = 4096;

class VGG : public Model {
 public:
  VGG(const Depths& depths, bool has_batch_norm, const Head& head) {
    int64_t in = 3;
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      for (int i = 0; i < depths[stage]; ++i) {
        const Conv2d& conv = stages_.append(Conv2d(in, widths[stage], 3, {.padding = 1}));
        init::kaiming_normal_(conv.weight(),
                              {.mode = init::FanMode::fan_out, .nonlinearity = init::Nonlinearity::relu});
        init::zeros_(conv.bias());
        in = widths[stage];
        if (has_batch_norm) stages_.append(BatchNorm2d(in));
        stages_.append(ReLU());
      }
      stages_.append(MaxPool2d(2));
    }
    for (const int64_t inputs : {in * pooled_side * pooled_side, hidden}) {
      initialise(classifier_.append(Linear(inputs, hidden)));
      classifier_.append(ReLU());
      classifier_.append(Dropout());
    }
    set_head(classifier_.append(head(hidden)), hidden);
    if (head.is_plain()) initialise(dynamic_cast<const Linear&>(this->head()));
  }

 private:
  static void initialise(const Linear& layer) {
    init::normal_(layer.weight(), 0, 0.01);
    init::zeros_(layer.bias());
  }

  Tensor forward_features(const Tensor& x) override {
    Tensor y = flatten(pool_(stages_(x)), 1);
    for (int64_t i = 0; i + 1 < classifier_.size(); ++i) y = classifier_[i](y);
    return y;
  }

  Sequential& stages_ = add("features", Sequential());
  AdaptiveAvgPool2d& pool_ = add("avgpool", AdaptiveAvgPool2d(pooled_side));
  Sequential& classifier_ = add("classifier", Sequential());
};

}  // namespace

namespace family {

std::vector<ModelInfo> vgg() {
  constexpr std::array<std::pair<const char*, Depths>, 4> variants{{{"vgg11", {1, 1, 2, 2, 2}},
                                                                    {"vgg13", {2, 2, 2, 2, 2}},
                                                                    {"vgg16", {2, 2, 3, 3, 3}},
                                                                    {"vgg19", {2, 2, 4, 4, 4}}}};
  std::vector<ModelInfo> rows;
  for (const auto& variant : variants) {
    for (const bool has_batch_norm : {false, true}) {
      const auto make = [=](const Head& head, int64_t /*image_size*/) {
        return std::make_unique<VGG>(variant.second, has_batch_norm, head);
      };
      rows.push_back(
          {.name = variant.first + std::string(has_batch_norm ? "_bn" : ""), .make = make, .min_size = 32});
    }
  }
  return rows;
}

}  // namespace family
}  // namespace wick::nn::models
