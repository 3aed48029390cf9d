#include "wick/nn/models/resnet.h"

#include "wick/nn/conv_norm_pair.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {

struct detail::ResNetLayout {
  std::vector<int> blocks;
  bool is_bottleneck = false;
  bool is_cifar = false;
  /// Of a bottleneck's 3 x 3 convolution in the first stage. The width doubles with each stage.
  int64_t groups = 1;
  int64_t group_width = 64;
  int64_t stem_channels = 64;
};

namespace {

constexpr int64_t bottleneck_expansion = 4;

/// Pairs of convolution and batch norm, with the input added before the last ReLU.
class ResidualBlock : public Layer {
 public:
  Tensor forward(const Tensor& x) override {
    Tensor y = x;
    for (size_t i = 0; i + 1 < convs_.size(); ++i) y = (*norms_[i])((*convs_[i])(y), Activation::relu);
    if (const auto pair = ConvNormPair::find(*convs_.back(), *norms_.back(), y, Activation::relu)) {
      const std::optional<ConvNormPair> projection = projection_as_pair(x);
      return projection ? (*pair)(*projection) : (*pair)(shortcut(x));
    }
    y = (*convs_.back())(y);
    return (*norms_.back())(y, shortcut(x), Activation::relu);
  }

 protected:
  void add_pair(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1, int64_t groups = 1) {
    const std::string number = std::to_string(convs_.size() + 1);
    convs_.push_back(&add("conv" + number, padded_conv(in, out, kernel, stride, groups)));
    norms_.push_back(&add("bn" + number, BatchNorm2d(out)));
  }

  /// Brings the input to the output's shape, where that differs.
  void add_projection(const std::string& name, int64_t in, int64_t out, int64_t stride) {
    if (stride == 1 && in == out) return;
    projection_ = &add(name, Sequential{padded_conv(in, out, 1, stride), BatchNorm2d(out)});
  }

 private:
  Tensor shortcut(const Tensor& x) const { return projection_ != nullptr ? (*projection_)(x) : x; }

  std::optional<ConvNormPair> projection_as_pair(const Tensor& x) const {
    // A program may have appended layers to it, or be watching it.
    if (projection_ == nullptr || projection_->size() != 2 || projection_->has_forward_hooks())
      return std::nullopt;
    return ConvNormPair::find(dynamic_cast<Conv2d&>((*projection_)[0]),
                              dynamic_cast<BatchNorm2d&>((*projection_)[1]), x, Activation::none);
  }

  std::vector<Conv2d*> convs_;
  std::vector<BatchNorm2d*> norms_;
  Sequential* projection_ = nullptr;
};

struct BasicBlock : ResidualBlock {
  BasicBlock(int64_t in, int64_t out, int64_t stride, const std::string& projection_name) {
    add_pair(in, out, 3, stride);
    add_pair(out, out, 3);
    add_projection(projection_name, in, out, stride);
  }
};

/// With the stride on the 3 x 3 convolution, as in torchvision.
struct Bottleneck : ResidualBlock {
  Bottleneck(int64_t in, int64_t width, int64_t out, int64_t stride, int64_t groups) {
    add_pair(in, width, 1);
    add_pair(width, width, 3, stride, groups);
    add_pair(width, out, 1);
    add_projection("downsample", in, out, stride);
  }
};

}  // namespace

ResNet::ResNet(const detail::ResNetLayout& layout, const Head& head)
    : is_cifar_(layout.is_cifar),
      conv1_(add("conv1", is_cifar_ ? padded_conv(3, layout.stem_channels, 3)
                                    : padded_conv(3, layout.stem_channels, 7, 2))),
      bn1_(add("bn1", BatchNorm2d(layout.stem_channels))) {
  int64_t in = layout.stem_channels;
  int64_t width = layout.groups * layout.group_width;
  int64_t out = in * (layout.is_bottleneck ? bottleneck_expansion : 1);
  for (const int blocks : layout.blocks) {
    Sequential stage;
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 && !stages_.empty() ? 2 : 1;
      if (layout.is_bottleneck) {
        stage.append(Bottleneck(in, width, out, stride, layout.groups));
      } else {
        stage.append(BasicBlock(in, out, stride, is_cifar_ ? "shortcut" : "downsample"));
      }
      in = out;
    }
    stages_.push_back(&add("layer" + std::to_string(stages_.size() + 1), std::move(stage)));
    width *= 2;
    out *= 2;
  }
  if (!is_cifar_) pool_ = &add("avgpool", AdaptiveAvgPool2d(1));
  // Before the head is added, which keeps the initialisation that its maker gave it.
  if (!is_cifar_) initialise_convolutions(*this);
  set_head(add(is_cifar_ ? "linear" : "fc", head(in)), in);
}

Tensor ResNet::forward_features(const Tensor& x) {
  Tensor y = conv1_(x);
  y = is_cifar_ ? bn1_(y, Activation::relu)
                : max_pool2d(bn1_(y), 3, {.stride = 2, .padding = 1}, Activation::relu);
  for (Layer* stage : stages_) y = (*stage)(y);
  return flatten(is_cifar_ ? avg_pool2d(y, 4) : (*pool_)(y), 1);
}

ResNet resnet18(const Head& head) { return {{.blocks = {2, 2, 2, 2}}, head}; }
ResNet resnet34(const Head& head) { return {{.blocks = {3, 4, 6, 3}}, head}; }
ResNet resnet50(const Head& head) { return {{.blocks = {3, 4, 6, 3}, .is_bottleneck = true}, head}; }
ResNet resnet101(const Head& head) { return {{.blocks = {3, 4, 23, 3}, .is_bottleneck = true}, head}; }
ResNet resnet152(const Head& head) { return {{.blocks = {3, 8, 36, 3}, .is_bottleneck = true}, head}; }
ResNet cifar_resnet18(const Head& head) { return {{.blocks = {2, 2, 2, 2}, .is_cifar = true}, head}; }

namespace family {

std::vector<ModelInfo> resnet() {
  const auto boxed = [](ResNet (*make)(const Head&)) {
    return [make](const Head& head, int64_t /*image_size*/) { return std::make_unique<ResNet>(make(head)); };
  };
  const auto widened = [](const std::string& name, int third_depth, int64_t groups, int64_t group_width,
                          int64_t resize_size = 256) {
    const detail::ResNetLayout layout{.blocks = {3, 4, third_depth, 3},
                                      .is_bottleneck = true,
                                      .groups = groups,
                                      .group_width = group_width};
    return ModelInfo{.name = name,
                     .make = maker<ResNet>(layout),
                     .weights = "hf:timm/" + name + ".tv_in1k",
                     .resize_size = resize_size};
  };
  return {{.name = "resnet18", .make = boxed(resnet18), .weights = "hf:timm/resnet18.tv_in1k"},
          {.name = "resnet34", .make = boxed(resnet34), .weights = "hf:timm/resnet34.tv_in1k"},
          {.name = "resnet50", .make = boxed(resnet50), .weights = "hf:timm/resnet50.tv_in1k"},
          {.name = "resnet101", .make = boxed(resnet101), .weights = "hf:timm/resnet101.tv_in1k"},
          {.name = "resnet152", .make = boxed(resnet152), .weights = "hf:timm/resnet152.tv_in1k"},
          {.name = "cifar_resnet18",
           .make = boxed(cifar_resnet18),
           .min_size = 25,
           .max_size = 56,
           .crop_size = 32,
           .resize_size = 32},
          widened("resnext50_32x4d", 6, 32, 4),
          widened("resnext101_32x8d", 23, 32, 8),
          widened("resnext101_64x4d", 23, 64, 4, 232),
          widened("wide_resnet50_2", 6, 1, 128),
          widened("wide_resnet101_2", 23, 1, 128)};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> resnet() {
  const detail::ResNetLayout basic{.blocks = {1, 1}, .stem_channels = 8};
  const detail::ResNetLayout grouped{
      .blocks = {2}, .is_bottleneck = true, .groups = 2, .group_width = 4, .stem_channels = 4};
  return {{.name = "miniature_resnet", .make = maker<ResNet>(basic), .crop_size = 16},
          {.name = "miniature_resnext", .make = maker<ResNet>(grouped), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
