// ShuffleNet v2 (Ma and others, 2018), with torchvision's keys and initialisation.
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// Of the first stage. Each later one has twice the width of the one before.
  int64_t width;
  int64_t features = 1024;
  std::vector<int> depths{4, 8, 4};
  int64_t stem_channels = 24;
};

void append_separable(Sequential& layers, int64_t in, int64_t out, int64_t stride) {
  append_conv_norm_activation(layers, in, in, 3,
                              {.stride = stride, .groups = in, .activation = Activation::none});
  append_conv_norm_activation(layers, in, out, 1);
}

/// With a stride, both branches take the whole input. Without, half of the channels pass unchanged.
class ShuffleUnit : public Layer {
 public:
  ShuffleUnit(int64_t in, int64_t out, int64_t stride) : halves_size_(stride > 1) {
    const int64_t half = out / 2;
    if (halves_size_) append_separable(branch1_, in, half, stride);
    append_conv_norm_activation(branch2_, halves_size_ ? in : half, half, 1);
    append_separable(branch2_, half, half, stride);
  }

  Tensor forward(const Tensor& x) override {
    const std::vector<Tensor> inputs = halves_size_ ? std::vector{x, x} : x.chunk(2, 1);
    return channel_shuffle(cat({branch1_(inputs[0]), branch2_(inputs[1])}, 1), 2);
  }

 private:
  bool halves_size_;
  Sequential& branch1_ = add("branch1", Sequential());
  Sequential& branch2_ = add("branch2", Sequential());
};

class ShuffleNetV2 : public Model {
 public:
  ShuffleNetV2(const Layout& layout, const Head& head) {
    int64_t in = layout.stem_channels;
    trunk_.push_back(&add("conv1", conv_norm_activation(3, in, 3, {.stride = 2})));
    trunk_.push_back(&add("maxpool", MaxPool2d(3, {.stride = 2, .padding = 1})));
    for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
      Sequential& units = add("stage" + std::to_string(stage + 2), Sequential());
      const int64_t out = layout.width << stage;
      for (int i = 0; i < layout.depths[stage]; ++i) {
        units.append(ShuffleUnit(in, out, i == 0 ? 2 : 1));
        in = out;
      }
      trunk_.push_back(&units);
    }
    trunk_.push_back(&add("conv5", conv_norm_activation(in, layout.features, 1)));
    set_head(add("fc", head(layout.features)), layout.features);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    Tensor y = x;
    for (Layer* const layer : trunk_) y = (*layer)(y);
    return global_average(y);
  }

  std::vector<Layer*> trunk_;
};

ModelInfo row(const char* name, const Layout& layout, int64_t resize_size) {
  return {.name = name, .make = maker<ShuffleNetV2>(layout), .resize_size = resize_size};
}

}  // namespace

namespace family {

std::vector<ModelInfo> shufflenet() {
  return {row("shufflenet_v2_x0_5", {48}, 256), row("shufflenet_v2_x1_0", {116}, 256),
          row("shufflenet_v2_x1_5", {176}, 232), row("shufflenet_v2_x2_0", {244, 2048}, 232)};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> shufflenet() {
  const Layout layout{12, 16, {2}, 8};
  return {{.name = "miniature_shufflenet", .make = maker<ShuffleNetV2>(layout), .crop_size = 24}};
}

}  // namespace miniature
}  // namespace wick::nn::models
