// SqueezeNet (Iandola and others, 2016), with torchvision's keys and initialisation.
#include "wick/nn/activation.h"
#include "wick/nn/dropout.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  int64_t stem_channels;
  int64_t stem_kernel;
  /// Each stage is a pool and then Fire blocks, which squeeze to these widths.
  std::vector<std::vector<int64_t>> stages;
};

Conv2d initialised(Conv2d conv) {
  init::kaiming_uniform_(conv.weight());
  init::zeros_(conv.bias());
  return conv;
}

class Fire : public Layer {
 public:
  static constexpr int64_t expansion = 8;

  Fire(int64_t in, int64_t width)
      : squeeze_(add("squeeze", initialised({in, width, 1}))),
        expand1x1_(add("expand1x1", initialised({width, width * expansion / 2, 1}))),
        expand3x3_(add("expand3x3", initialised({width, width * expansion / 2, 3, {.padding = 1}}))) {}

  Tensor forward(const Tensor& x) override {
    const Tensor y = squeeze_(x, Activation::relu);
    return cat({expand1x1_(y, Activation::relu), expand3x3_(y, Activation::relu)}, 1);
  }

 private:
  Conv2d& squeeze_;
  Conv2d& expand1x1_;
  Conv2d& expand3x3_;
};

/// Scores the classes at each pixel of [N, C, H, W], and averages the scores after a ReLU.
class PixelClassifier : public Layer {
 public:
  PixelClassifier(int64_t channels, int64_t classes)
      : weight_(add_parameter("weight", init::normal_(empty({classes, channels, 1, 1}), 0, 0.01))),
        bias_(add_parameter("bias", zeros({classes}))) {}

  Tensor forward(const Tensor& x) override {
    return global_average(conv2d(x, weight_, bias_, {}, Activation::relu));
  }

 private:
  Tensor weight_;
  Tensor bias_;
};

/// The plain head has a ReLU before its average, so it alone is given the whole map. Any other gets [N, C].
class SqueezeNet : public Model {
 public:
  SqueezeNet(const Layout& layout, const Head& head) : has_plain_head_(head.is_plain()) {
    int64_t in = layout.stem_channels;
    stages_.append(initialised({3, in, layout.stem_kernel, {.stride = 2}}));
    stages_.append(ReLU());
    for (const std::vector<int64_t>& widths : layout.stages) {
      stages_.append(MaxPool2d(3, {.stride = 2, .ceil_mode = true}));
      for (const int64_t width : widths) {
        stages_.append(Fire(in, width));
        in = width * Fire::expansion;
      }
    }
    classifier_.append(Dropout());
    std::unique_ptr<Layer> last =
        has_plain_head_ ? std::make_unique<PixelClassifier>(in, head.num_classes()) : head(in);
    classifier_.append(std::move(last));
    set_classifier(classifier_, in);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    const Tensor map = stages_(x);
    return has_plain_head_ ? map : global_average(map);
  }

  bool has_plain_head_;
  Sequential& stages_ = add("features", Sequential());
  Sequential& classifier_ = add("classifier", Sequential());
};

}  // namespace

namespace family {

std::vector<ModelInfo> squeezenet() {
  const Layout first{96, 7, {{16, 16, 32}, {32, 48, 48, 64}, {64}}};
  const Layout second{64, 3, {{16, 16}, {32, 32}, {48, 48, 64, 64}}};
  return {{.name = "squeezenet1_0", .make = maker<SqueezeNet>(first), .min_size = 21},
          {.name = "squeezenet1_1", .make = maker<SqueezeNet>(second), .min_size = 17}};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> squeezenet() {
  const Layout layout{8, 3, {{2, 2}, {2}}};
  return {{.name = "miniature_squeezenet", .make = maker<SqueezeNet>(layout), .crop_size = 18}};
}

}  // namespace miniature
}  // namespace wick::nn::models
