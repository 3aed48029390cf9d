// Inception v3 (Szegedy and others, 2016), with torchvision's keys and initialisation.
#include "wick/nn/dropout.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/pool.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models {
namespace {

constexpr double deviation = 0.1;

struct Filter {
  int64_t out;
  Size2d kernel = 1;
  /// A filter is padded to keep the size, unless it has a stride.
  int64_t stride = 1;
};

/// One way through a block. Its layers are NAME, or NAME_1, NAME_2 and so on.
struct Path {
  enum class Kind : uint8_t {
    plain,
    /// It starts with an average of 3 x 3 pixels.
    averaged,
    /// Its last filter runs beside its transpose, and the two are named "a" and "b".
    forked,
    /// It is a max-pool that halves the size.
    pooled
  };

  std::string name;
  std::vector<Filter> filters;
  Kind kind = Kind::plain;
};

using Kind = Path::Kind;
using Paths = std::vector<Path>;

Paths inception_a(int64_t pooled) {
  return {{"branch1x1", {{64}}},
          {"branch5x5", {{48}, {64, 5}}},
          {"branch3x3dbl", {{64}, {96, 3}, {96, 3}}},
          {"branch_pool", {{pooled}}, Kind::averaged}};
}

Paths inception_b() {
  return {
      {"branch3x3", {{384, 3, 2}}}, {"branch3x3dbl", {{64}, {96, 3}, {96, 3, 2}}}, {"", {}, Kind::pooled}};
}

Paths inception_c(int64_t width) {
  return {{"branch1x1", {{192}}},
          {"branch7x7", {{width}, {width, {1, 7}}, {192, {7, 1}}}},
          {"branch7x7dbl", {{width}, {width, {7, 1}}, {width, {1, 7}}, {width, {7, 1}}, {192, {1, 7}}}},
          {"branch_pool", {{192}}, Kind::averaged}};
}

Paths inception_d() {
  return {{"branch3x3", {{192}, {320, 3, 2}}},
          {"branch7x7x3", {{192}, {192, {1, 7}}, {192, {7, 1}}, {192, 3, 2}}},
          {"", {}, Kind::pooled}};
}

Paths inception_e() {
  return {{"branch1x1", {{320}}},
          {"branch3x3", {{384}, {384, {1, 3}}}, Kind::forked},
          {"branch3x3dbl", {{448}, {384, 3}, {384, {1, 3}}}, Kind::forked},
          {"branch_pool", {{192}}, Kind::averaged}};
}

struct Block {
  const char* name;
  Paths paths;
  bool has_auxiliary_head = false;
};

struct Layout {
  std::vector<Block> blocks;
  /// Every width is divided by this.
  int64_t divisor = 1;
};

Sequential conv(int64_t in, int64_t out, Size2d kernel, int64_t stride = 1, Size2d padding = 0) {
  return inception_conv({in, out, kernel, {.stride = stride, .padding = padding, .bias = false}}, deviation);
}

/// Joins the results of its paths.
class Mixed : public Layer {
 public:
  Mixed(int64_t in, const Paths& paths, int64_t divisor) {
    for (const Path& path : paths) {
      std::vector<Layer*> layers;
      int64_t channels = in;
      for (const Filter& filter : path.filters) {
        const std::string name =
            path.filters.size() == 1 ? path.name : path.name + "_" + std::to_string(layers.size() + 1);
        const int64_t out = filter.out / divisor;
        const auto add_conv = [&](const char* suffix, Size2d kernel) {
          const Size2d padding = filter.stride == 1 ? Size2d(kernel.height / 2, kernel.width / 2) : 0;
          layers.push_back(&add(name + suffix, conv(channels, out, kernel, filter.stride, padding)));
        };
        const bool forks = path.kind == Kind::forked && &filter == &path.filters.back();
        add_conv(forks ? "a" : "", filter.kernel);
        if (forks) add_conv("b", {filter.kernel.width, filter.kernel.height});
        channels = forks ? 2 * out : out;
      }
      out_channels_ += channels;
      paths_.emplace_back(path.kind, std::move(layers));
    }
  }

  int64_t out_channels() const { return out_channels_; }

  Tensor forward(const Tensor& x) override {
    std::vector<Tensor> results;
    for (const auto& [kind, layers] : paths_) {
      if (kind == Kind::pooled) {
        results.push_back(max_pool2d(x, 3, {.stride = 2}));
        continue;
      }
      Tensor y = kind == Kind::averaged ? avg_pool2d(x, 3, {.stride = 1, .padding = 1}) : x;
      const size_t shared = layers.size() - (kind == Kind::forked ? 2 : 1);
      for (size_t i = 0; i < shared; ++i) y = (*layers[i])(y);
      for (size_t i = shared; i < layers.size(); ++i) results.push_back((*layers[i])(y));
    }
    return cat(results, 1);
  }

 private:
  std::vector<std::pair<Kind, std::vector<Layer*>>> paths_;
  int64_t out_channels_ = 0;
};

/// The bias keeps its default.
void initialise(const Layer& linear, double spread) {
  init::normal_(dynamic_cast<const Linear&>(linear).weight(), 0, spread);
}

struct InceptionAux : Layer {
  InceptionAux(int64_t channels, int64_t width, const Head& head)
      : conv0(add("conv0", conv(channels, width, 1))),
        conv1(add("conv1", conv(width, channels, 5))),
        fc(add("fc", head(channels))) {
    if (head.is_plain()) initialise(fc, 0.001);
  }

  Tensor forward(const Tensor& x) override {
    return fc(global_average(conv1(conv0(avg_pool2d(x, 5, {.stride = 3})))));
  }

  Layer& conv0;
  Layer& conv1;
  Layer& fc;
};

class Inception3 : public Model {
 public:
  Inception3(const Layout& layout, const Head& head) {
    int64_t in = 3;
    const auto append_conv = [&](const char* name, int64_t out, int64_t kernel, int64_t stride,
                                 int64_t padding) {
      trunk_.push_back(&add(name, conv(in, out / layout.divisor, kernel, stride, padding)));
      in = out / layout.divisor;
    };
    const auto append_pool = [&](const char* name) {
      trunk_.push_back(&add(name, MaxPool2d(3, {.stride = 2})));
    };
    append_conv("Conv2d_1a_3x3", 32, 3, 2, 0);
    append_conv("Conv2d_2a_3x3", 32, 3, 1, 0);
    append_conv("Conv2d_2b_3x3", 64, 3, 1, 1);
    append_pool("maxpool1");
    append_conv("Conv2d_3b_1x1", 80, 1, 1, 0);
    append_conv("Conv2d_4a_3x3", 192, 3, 1, 0);
    append_pool("maxpool2");
    for (const Block& block : layout.blocks) {
      Mixed& mixed = add(block.name, Mixed(in, block.paths, layout.divisor));
      trunk_.push_back(&mixed);
      in = mixed.out_channels();
      if (!block.has_auxiliary_head) continue;
      tapped_ = &mixed;
      auxiliary_branch_ = &add("AuxLogits", InceptionAux(in, 128 / layout.divisor, head));
      // At that size its last batch norm sees one pixel of each image.
      add_auxiliary_head(*auxiliary_branch_, auxiliary_branch_->fc, in,
                         {.loss_weight = 0.4, .min_size = 299, .min_batch = 2});
    }
    dropout_ = &add("dropout", Dropout());
    set_head(add("fc", head(in)), in);
    if (head.is_plain()) initialise(this->head(), deviation);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    Tensor y = x;
    for (Layer* const layer : trunk_) {
      y = (*layer)(y);
      if (layer == tapped_) run_auxiliary(*auxiliary_branch_, y);
    }
    return (*dropout_)(global_average(y));
  }

  std::vector<Layer*> trunk_;
  /// The block whose result the auxiliary branch takes.
  Layer* tapped_ = nullptr;
  InceptionAux* auxiliary_branch_ = nullptr;
  Layer* dropout_;
};

}  // namespace

namespace family {

std::vector<ModelInfo> inception() {
  const Layout layout{{{"Mixed_5b", inception_a(32)},
                       {"Mixed_5c", inception_a(64)},
                       {"Mixed_5d", inception_a(64)},
                       {"Mixed_6a", inception_b()},
                       {"Mixed_6b", inception_c(128)},
                       {"Mixed_6c", inception_c(160)},
                       {"Mixed_6d", inception_c(160)},
                       {"Mixed_6e", inception_c(192), true},
                       {"Mixed_7a", inception_d()},
                       {"Mixed_7b", inception_e()},
                       {"Mixed_7c", inception_e()}}};
  return {{.name = "inception_v3",
           .make = maker<Inception3>(layout),
           .weights = "hf:timm/inception_v3.tv_in1k",
           .min_size = 75,
           .crop_size = 299,
           .resize_size = 342}};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> inception() {
  const Layout layout{{{"Mixed_7a", inception_d()}, {"Mixed_7b", inception_e()}}, 16};
  return {{.name = "miniature_inception", .make = maker<Inception3>(layout), .crop_size = 59}};
}

}  // namespace miniature
}  // namespace wick::nn::models
