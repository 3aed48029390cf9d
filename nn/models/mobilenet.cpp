// MobileNet v2 (Sandler and others, 2018) and v3 (Howard and others, 2019), with torchvision's keys and
// initialisation.
#include "wick/nn/activation.h"
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"

namespace wick::nn::models {
namespace {

constexpr Activation relu = Activation::relu;
constexpr Activation relu6 = Activation::relu6;
constexpr Activation hardswish = Activation::hardswish;

struct V2Stage {
  int64_t expansion, out, depth, stride;
};

struct V2Layout {
  int64_t stem_channels;
  std::vector<V2Stage> stages;
  int64_t features;
};

struct V3Block {
  int64_t kernel, expanded, out;
  bool has_gate;
  Activation activation;
  int64_t stride;
};

struct V3Layout {
  int64_t stem_channels;
  std::vector<V3Block> blocks;
  int64_t features;
};

/// What every inverted residual starts with: a widening, if there is one, and a depthwise filter.
std::unique_ptr<Branch> expansion(int64_t in, int64_t width, int64_t kernel, int64_t stride,
                                  Activation activation, const BatchNormOptions& norm) {
  auto branch = std::make_unique<Branch>();
  if (width != in)
    branch->append(conv_norm_activation(in, width, 1, {.activation = activation, .norm = norm}));
  branch->append(conv_norm_activation(width, width, kernel, {stride, width, activation, norm}));
  return branch;
}

class MobileNet : public Model {
 protected:
  /// Ends the classifier with dropout and the head, and initialises all.
  void finish(const Head& head, int64_t features) {
    classifier_.append(Dropout(0.2));
    initialise_convolutions(*this);
    initialise_linear_layers(*this, 0.01);
    classifier_.append(head(features));
    set_classifier(classifier_, features);
    if (head.is_plain()) initialise_linear_layers(this->head(), 0.01);
  }

  Sequential& stages_ = add("features", Sequential());
  Sequential& classifier_ = add("classifier", Sequential());

 private:
  Tensor forward_features(const Tensor& x) override { return global_average(stages_(x)); }
};

struct MobileNetV2 : MobileNet {
  MobileNetV2(const V2Layout& layout, const Head& head) {
    int64_t in = layout.stem_channels;
    stages_.append(conv_norm_activation(3, in, 3, {.stride = 2, .activation = relu6}));
    for (const V2Stage& stage : layout.stages) {
      for (int i = 0; i < stage.depth; ++i) {
        const int64_t stride = i == 0 ? stage.stride : 1;
        const int64_t width = in * stage.expansion;
        std::unique_ptr<Branch> branch = expansion(in, width, 3, stride, relu6, {});
        branch->append(padded_conv(width, stage.out, 1));
        branch->append(BatchNorm2d(stage.out));
        stages_.append(InvertedResidual("conv", std::move(branch), stride == 1 && in == stage.out));
        in = stage.out;
      }
    }
    stages_.append(conv_norm_activation(in, layout.features, 1, {.activation = relu6}));
    finish(head, layout.features);
  }
};

struct MobileNetV3 : MobileNet {
  MobileNetV3(const V3Layout& layout, const Head& head) {
    const BatchNormOptions norm{.eps = 1e-3, .momentum = 0.01};
    int64_t in = layout.stem_channels;
    stages_.append(conv_norm_activation(3, in, 3, {.stride = 2, .activation = hardswish, .norm = norm}));
    for (const V3Block& block : layout.blocks) {
      std::unique_ptr<Branch> branch =
          expansion(in, block.expanded, block.kernel, block.stride, block.activation, norm);
      if (block.has_gate) {
        const int64_t squeezed = make_divisible(static_cast<double>(block.expanded) / 4);
        branch->append(SqueezeExcitation(block.expanded, squeezed, relu, Activation::hardsigmoid));
      }
      branch->append(projection(block.expanded, block.out, norm));
      stages_.append(InvertedResidual("block", std::move(branch), block.stride == 1 && in == block.out));
      in = block.out;
    }
    const int64_t pooled = 6 * in;
    stages_.append(conv_norm_activation(in, pooled, 1, {.activation = hardswish, .norm = norm}));
    classifier_.append(Linear(pooled, layout.features));
    classifier_.append(Hardswish());
    finish(head, layout.features);
  }
};

}  // namespace

namespace family {

std::vector<ModelInfo> mobilenet() {
  const V2Layout v2{32,
                    {{1, 16, 1, 1},
                     {6, 24, 2, 2},
                     {6, 32, 3, 2},
                     {6, 64, 4, 2},
                     {6, 96, 3, 1},
                     {6, 160, 3, 2},
                     {6, 320, 1, 1}},
                    1280};
  const V3Layout small{16,
                       {{3, 16, 16, true, relu, 2},
                        {3, 72, 24, false, relu, 2},
                        {3, 88, 24, false, relu, 1},
                        {5, 96, 40, true, hardswish, 2},
                        {5, 240, 40, true, hardswish, 1},
                        {5, 240, 40, true, hardswish, 1},
                        {5, 120, 48, true, hardswish, 1},
                        {5, 144, 48, true, hardswish, 1},
                        {5, 288, 96, true, hardswish, 2},
                        {5, 576, 96, true, hardswish, 1},
                        {5, 576, 96, true, hardswish, 1}},
                       1024};
  const V3Layout large{16,
                       {{3, 16, 16, false, relu, 1},
                        {3, 64, 24, false, relu, 2},
                        {3, 72, 24, false, relu, 1},
                        {5, 72, 40, true, relu, 2},
                        {5, 120, 40, true, relu, 1},
                        {5, 120, 40, true, relu, 1},
                        {3, 240, 80, false, hardswish, 2},
                        {3, 200, 80, false, hardswish, 1},
                        {3, 184, 80, false, hardswish, 1},
                        {3, 184, 80, false, hardswish, 1},
                        {3, 480, 112, true, hardswish, 1},
                        {3, 672, 112, true, hardswish, 1},
                        {5, 672, 160, true, hardswish, 2},
                        {5, 960, 160, true, hardswish, 1},
                        {5, 960, 160, true, hardswish, 1}},
                       1280};
  return {{.name = "mobilenet_v2", .make = maker<MobileNetV2>(v2), .resize_size = 232},
          {.name = "mobilenet_v3_small",
           .make = maker<MobileNetV3>(small),
           .weights = "hf:timm/mobilenetv3_small_100.lamb_in1k"},
          {.name = "mobilenet_v3_large",
           .make = maker<MobileNetV3>(large),
           .weights = "hf:timm/mobilenetv3_large_100.ra_in1k",
           .resize_size = 232}};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> mobilenet() {
  const V2Layout v2{8, {{2, 8, 2, 2}}, 16};
  const V3Layout v3{8, {{3, 8, 8, false, relu, 1}, {5, 16, 4, true, hardswish, 2}}, 16};
  return {{.name = "miniature_mobilenet_v2", .make = maker<MobileNetV2>(v2), .crop_size = 16},
          {.name = "miniature_mobilenet_v3", .make = maker<MobileNetV3>(v3), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
