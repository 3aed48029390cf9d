// MaxViT (Tu et al., 2022), with torchvision's keys and initialisation.
#include <cmath>
#include <numeric>

#include "wick/nn/flatten.h"
#include "wick/nn/lambda.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/transformer_blocks.h"
#include "wick/nn/pool.h"
#include "wick/ops/attention.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// Of the stem and the first stage. Each later one has twice as many channels.
  int64_t width;
  std::vector<int64_t> depths;
  int64_t window;
  int64_t head_width;

  /// The stem and each stage halve the side, and windows must tile what is left.
  int64_t size_step() const { return window << (depths.size() + 1); }
};

constexpr double last_drop_chance = 0.2;
constexpr BatchNormOptions batch_norm{.eps = 1e-3, .momentum = 0.01};

class MBConv : public Layer {
 public:
  MBConv(int64_t in, int64_t out, int64_t stride, double drop_chance)
      : shortcut_(add("proj", shortcut(in, out, stride))),
        depth_(add("stochastic_depth", StochasticDepth(drop_chance))),
        branch_(add("layers", Branch())) {
    const int64_t hidden = 4 * out;
    branch_.append(BatchNorm2d(in, batch_norm), "pre_norm");
    branch_.append(conv_norm_activation(in, hidden, 1, {.activation = Activation::gelu, .norm = batch_norm}),
                   "conv_a");
    branch_.append(
        conv_norm_activation(
            hidden, hidden, 3,
            {.stride = stride, .groups = hidden, .activation = Activation::gelu, .norm = batch_norm}),
        "conv_b");
    branch_.append(SqueezeExcitation(hidden, out / 4, Activation::silu), "squeeze_excitation");
    branch_.append(Conv2d(hidden, out, 1), "conv_c");
  }

  Tensor forward(const Tensor& x) override { return add_branch(shortcut_(x), depth_, branch_, x); }

 private:
  /// Only a block that strides changes the channels.
  static std::unique_ptr<Layer> shortcut(int64_t in, int64_t out, int64_t stride) {
    if (stride == 1) return std::make_unique<Identity>();
    return std::make_unique<Sequential>(AvgPool2d(3, {.stride = stride, .padding = 1}), Conv2d(in, out, 1));
  }

  Layer& shortcut_;
  StochasticDepth& depth_;
  Branch& branch_;
};

/// Attention within each group of [N, groups, L, C].
class RelativePositionalMultiHeadAttention : public FusingLayer {
 public:
  RelativePositionalMultiHeadAttention(int64_t width, const Layout& layout)
      : FusingLayer(typeid(RelativePositionalMultiHeadAttention)),
        heads_(width / layout.head_width),
        window_(layout.window),
        table_(
            add_parameter("relative_position_bias_table",
                          init::normal_(empty({relative_positions(window_), heads_}), 0, initial_deviation))),
        index_(add_buffer("relative_position_index", relative_position_index(window_))),
        qkv_(add("to_qkv", Linear(width, 3 * width))),
        merge_(add("merge", Linear(width, width))) {}

 private:
  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override {
    const std::vector<Tensor> parts = split_heads(qkv_(x), heads_);
    // torchvision scales by the width of all the heads, and not of one.
    const AttentionOptions options{.attn_mask = relative_position_bias(table_, index_, window_),
                                   .scale = 1 / std::sqrt(static_cast<double>(x.size(-1)))};
    return merge_(merge_heads(scaled_dot_product_attention(parts[0], parts[1], parts[2], options)), residual,
                  activation);
  }

  int64_t heads_;
  int64_t window_;
  Tensor table_;
  Tensor index_;
  Linear& qkv_;
  Linear& merge_;
};

/// A transformer block on the windows of an image, or on its grids.
class PartitionAttentionLayer : public Layer {
 public:
  PartitionAttentionLayer(int64_t width, const Layout& layout, bool is_grid, double drop_chance)
      : window_(layout.window),
        is_grid_(is_grid),
        attention_(add("attn_layer", Branch())),
        mlp_(add("mlp_layer", Mlp(width, /*starts_with_norm=*/true))),
        depth_(add("stochastic_dropout", StochasticDepth(drop_chance))) {
    attention_.append(LayerNorm(width));
    attention_.append(RelativePositionalMultiHeadAttention(width, layout));
  }

  Tensor forward(const Tensor& x) override {
    const Windows windows{x.size(2) / window_, x.size(3) / window_, window_, is_grid_};
    Tensor y = windows.split(x.permute({0, 2, 3, 1}));
    y = add_branch(y, depth_, attention_, y);
    y = add_branch(y, depth_, mlp_, y);
    return windows.join(y).permute({0, 3, 1, 2});
  }

 private:
  int64_t window_;
  bool is_grid_;
  Branch& attention_;
  Mlp& mlp_;
  StochasticDepth& depth_;
};

/// torchvision keeps the parts of a stage, and of a block, in a child of their own. Returns that child.
Sequential& append_group(Sequential& parent) {
  return parent.append(Sequential()).append(Named("layers", Sequential()));
}

class MaxVit : public Model {
 public:
  MaxVit(const Layout& layout, const Head& head) : size_step_(layout.size_step()) {
    int64_t in = layout.width;
    stem_.append(
        conv_norm_activation(3, in, 3, {.stride = 2, .activation = Activation::gelu, .norm = batch_norm}));
    stem_.append(Sequential(Conv2d(in, in, 3, {.padding = 1})));
    const int64_t blocks = std::reduce(layout.depths.begin(), layout.depths.end());
    int64_t block = 0;
    for (const int64_t depth : layout.depths) {
      const int64_t out = block == 0 ? in : 2 * in;
      Sequential& stage = append_group(stages_);
      for (int64_t i = 0; i < depth; ++i) {
        const double chance = drop_chance(last_drop_chance, block++, blocks);
        Sequential& parts = append_group(stage);
        parts.append(Named("MBconv", MBConv(in, out, i == 0 ? 2 : 1, chance)));
        parts.append(
            Named("window_attention", PartitionAttentionLayer(out, layout, /*is_grid=*/false, chance)));
        parts.append(Named("grid_attention", PartitionAttentionLayer(out, layout, /*is_grid=*/true, chance)));
        in = out;
      }
    }
    classifier_.append(AdaptiveAvgPool2d(1));
    classifier_.append(Flatten());
    classifier_.append(LayerNorm(in));
    classifier_.append(Linear(in, in));
    classifier_.append(Tanh());
    if (head.is_plain()) classifier_.append(Linear(in, head.num_classes(), {.bias = false}));
    initialise_normally(*this);
    if (!head.is_plain()) classifier_.append(head(in));
    set_classifier(classifier_, in);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    for (const int64_t side : {x.size(2), x.size(3)}) {
      if (side == 0 || side % size_step_ != 0)
        refuse_size(*this, x, "the multiples of " + std::to_string(size_step_));
    }
    return stages_(stem_(x));
  }

  int64_t size_step_;
  Sequential& stem_ = add("stem", Sequential());
  Sequential& stages_ = add("blocks", Sequential());
  Sequential& classifier_ = add("classifier", Sequential());
};

ModelInfo row(const char* name, const Layout& layout, int64_t crop_size) {
  const auto make = [layout](const Head& head, int64_t /*image_size*/) {
    return std::make_unique<MaxVit>(layout, head);
  };
  return {.name = name,
          .make = make,
          .min_size = layout.size_step(),
          .size_step = layout.size_step(),
          .crop_size = crop_size,
          .resize_size = crop_size,
          .is_bicubic = true};
}

}  // namespace

namespace family {

std::vector<ModelInfo> maxvit() {
  return {row("maxvit_t", {.width = 64, .depths = {2, 2, 5, 2}, .window = 7, .head_width = 32}, 224)};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> maxvit() {
  return {row("miniature_maxvit", {.width = 8, .depths = {2}, .window = 2, .head_width = 4}, 16)};
}

}  // namespace miniature
}  // namespace wick::nn::models
