// AlexNet, in the form for one GPU (Krizhevsky, 2014), with torchvision's keys and initialisation.
#include "wick/nn/activation.h"
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

struct Stage {
  int64_t out, kernel, stride, padding;
  bool is_pooled;
};

struct Layout {
  std::vector<Stage> stages;
  int64_t pooled_side;
  int64_t hidden;
};

class AlexNet : public Model {
 public:
  AlexNet(const Layout& layout, const Head& head) {
    int64_t in = 3;
    for (const Stage& stage : layout.stages) {
      stages_.append(Conv2d(in, stage.out, stage.kernel, {.stride = stage.stride, .padding = stage.padding}));
      stages_.append(ReLU());
      if (stage.is_pooled) stages_.append(MaxPool2d(3, {.stride = 2}));
      in = stage.out;
    }
    pool_ = &add("avgpool", AdaptiveAvgPool2d(layout.pooled_side));
    classifier_ = &add("classifier", Sequential());
    for (const int64_t inputs : {in * layout.pooled_side * layout.pooled_side, layout.hidden}) {
      classifier_->append(Dropout());
      classifier_->append(Linear(inputs, layout.hidden));
      classifier_->append(ReLU());
    }
    classifier_->append(head(layout.hidden));
    set_classifier(*classifier_, layout.hidden);
  }

 private:
  Tensor forward_features(const Tensor& x) override { return flatten((*pool_)(stages_(x)), 1); }

  Sequential& stages_ = add("features", Sequential());
  Layer* pool_;
  Sequential* classifier_;
};

}  // namespace

namespace family {

std::vector<ModelInfo> alexnet() {
  const Layout layout{{{64, 11, 4, 2, true},
                       {192, 5, 1, 2, true},
                       {384, 3, 1, 1, false},
                       {256, 3, 1, 1, false},
                       {256, 3, 1, 1, true}},
                      6,
                      4096};
  return {{.name = "alexnet", .make = maker<AlexNet>(layout), .min_size = 63}};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> alexnet() {
  const Layout layout{{{8, 11, 4, 2, true}, {8, 5, 1, 2, false}, {8, 3, 1, 1, true}}, 2, 16};
  return {{.name = "miniature_alexnet", .make = maker<AlexNet>(layout), .crop_size = 32}};
}

}  // namespace miniature
}  // namespace wick::nn::models
