// RegNet X and Y (Radosavovic and others, 2020), with torchvision's keys and initialisation.
#include <algorithm>
#include <array>

#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// Of each stage. The paper's design space gives these by a formula.
  std::array<int, 4> depths;
  std::array<int64_t, 4> widths;
  int64_t group_width;
  /// RegNet Y has squeeze-and-excitation.
  bool is_y;
  int64_t stem_channels = 32;
};

class ResBottleneckBlock : public Layer {
 public:
  ResBottleneckBlock(int64_t in, int64_t out, int64_t stride, const Layout& layout) {
    if (stride != 1 || in != out) {
      projection_ =
          &add("proj", conv_norm_activation(in, out, 1, {.stride = stride, .activation = Activation::none}));
    }
    branch_ = &add("f", Branch());
    branch_->append(conv_norm_activation(in, out, 1), "a");
    const int64_t groups = out / std::min(out, layout.group_width);
    branch_->append(conv_norm_activation(out, out, 3, {.stride = stride, .groups = groups}), "b");
    if (layout.is_y) branch_->append(SqueezeExcitation(out, in / 4), "se");
    branch_->append(projection(out, out), "c");
  }

  Tensor forward(const Tensor& x) override {
    return (*branch_)(x, projection_ != nullptr ? (*projection_)(x) : x, Activation::relu);
  }

 private:
  Layer* projection_ = nullptr;
  Branch* branch_;
};

class RegNet : public Model {
 public:
  RegNet(const Layout& layout, const Head& head)
      : stem_(add("stem", conv_norm_activation(3, layout.stem_channels, 3, {.stride = 2}))) {
    int64_t in = layout.stem_channels;
    for (size_t stage = 0; stage < layout.depths.size(); ++stage) {
      const std::string name = "block" + std::to_string(stage + 1);
      Sequential& blocks = trunk_.append(Named(name, Sequential()));
      for (int i = 0; i < layout.depths[stage]; ++i) {
        blocks.append(Named(name + "-" + std::to_string(i),
                            ResBottleneckBlock(in, layout.widths[stage], i == 0 ? 2 : 1, layout)));
        in = layout.widths[stage];
      }
    }
    initialise_convolutions(*this, {.zeroes_biases = false});
    set_head(add("fc", head(in)), in);
    if (head.is_plain()) initialise_linear_layers(this->head(), 0.01);
  }

 private:
  Tensor forward_features(const Tensor& x) override { return global_average(trunk_(stem_(x))); }

  Sequential& stem_;
  Sequential& trunk_ = add("trunk_output", Sequential());
};

struct Variant {
  const char* name;
  Layout layout;
  int64_t crop_size = 224;
  int64_t resize_size = 232;
  bool is_bicubic = false;
};

constexpr Variant variants[] = {
    {"regnet_x_400mf", {{1, 2, 7, 12}, {32, 64, 160, 400}, 16, false}},
    {"regnet_x_800mf", {{1, 3, 7, 5}, {64, 128, 288, 672}, 16, false}},
    {"regnet_x_1_6gf", {{2, 4, 10, 2}, {72, 168, 408, 912}, 24, false}},
    {"regnet_x_3_2gf", {{2, 6, 15, 2}, {96, 192, 432, 1008}, 48, false}},
    {"regnet_x_8gf", {{2, 5, 15, 1}, {80, 240, 720, 1920}, 120, false}},
    {"regnet_x_16gf", {{2, 6, 13, 1}, {256, 512, 896, 2048}, 128, false}},
    {"regnet_x_32gf", {{2, 7, 13, 1}, {336, 672, 1344, 2520}, 168, false}},
    {"regnet_y_400mf", {{1, 3, 6, 6}, {48, 104, 208, 440}, 8, true}},
    {"regnet_y_800mf", {{1, 3, 8, 2}, {64, 144, 320, 784}, 16, true}},
    {"regnet_y_1_6gf", {{2, 6, 17, 2}, {48, 120, 336, 888}, 24, true}},
    {"regnet_y_3_2gf", {{2, 5, 13, 1}, {72, 216, 576, 1512}, 24, true}},
    {"regnet_y_8gf", {{2, 4, 10, 1}, {224, 448, 896, 2016}, 56, true}},
    {"regnet_y_16gf", {{2, 4, 11, 1}, {224, 448, 1232, 3024}, 112, true}},
    {"regnet_y_32gf", {{2, 5, 12, 1}, {232, 696, 1392, 3712}, 232, true}},
    {"regnet_y_128gf", {{2, 7, 17, 1}, {528, 1056, 2904, 7392}, 264, true}, 384, 384, true}};

}  // namespace

namespace family {

std::vector<ModelInfo> regnet() {
  std::vector<ModelInfo> rows;
  for (const Variant& variant : variants) {
    rows.push_back({.name = variant.name,
                    .make = maker<RegNet>(variant.layout),
                    .crop_size = variant.crop_size,
                    .resize_size = variant.resize_size,
                    .is_bicubic = variant.is_bicubic});
  }
  return rows;
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> regnet() {
  const Layout layout{{2}, {16}, 8, true, 8};
  return {{.name = "miniature_regnet", .make = maker<RegNet>(layout), .crop_size = 16}};
}

}  // namespace miniature
}  // namespace wick::nn::models
