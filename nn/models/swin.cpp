// Swin and Swin v2 (Liu et al., 2021 and 2022), with torchvision's keys and initialisation.
#include <cmath>
#include <numeric>

#include "wick/nn/flatten.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/shortcut.h"
#include "wick/nn/models/transformer_blocks.h"
#include "wick/nn/models/window_shift.h"
#include "wick/nn/pool.h"
#include "wick/nn/rounded_norm.h"
#include "wick/ops/attention.h"
#include "wick/ops/binary.h"
#include "wick/ops/matmul.h"
#include "wick/ops/normalization.h"
#include "wick/ops/pad.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  /// Of the first stage. Each later one has twice as many features, and half the side.
  int64_t width;
  std::vector<int64_t> depths;
  double last_drop_chance;
  bool is_v2 = false;
  int64_t window = is_v2 ? 8 : 7;
  int64_t head_width = 32;
};

constexpr int64_t patch = 4;

/// Zeros below and to the right of [N, H, W, C], up to multiples of `step`.
Tensor padded_to(int64_t step, const Tensor& x) {
  const int64_t below = (step - x.size(1) % step) % step;
  const int64_t right = (step - x.size(2) % step) % step;
  return below + right == 0 ? x : pad(x, {0, 0, 0, right, 0, below});
}

struct BlockSettings {
  int64_t width;
  int64_t heads;
  int64_t window;
  /// Null unless the block shifts its windows.
  std::shared_ptr<WindowShifts> shifts;
};

/// Attention within windows of [N, H, W, C]. The two versions differ in how they score a pair of tokens.
class WindowAttention : public FusingLayer {
 protected:
  WindowAttention(const std::type_info& type, const BlockSettings& settings, std::unique_ptr<Linear> qkv)
      : FusingLayer(type),
        settings_(settings),
        qkv_(add("qkv", std::move(qkv))),
        projection_(add("proj", Linear(settings.width, settings.width))) {}

  /// It comes after a version's own buffers.
  void add_index() {
    index_ = add_buffer("relative_position_index", flatten(relative_position_index(settings_.window)));
  }

 private:
  /// [offsets, heads].
  virtual Tensor bias_table() = 0;
  virtual Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias) = 0;

  Tensor attend_within(const Tensor& groups, const Tensor& bias) {
    const std::vector<Tensor> parts = split_heads(qkv_(groups), settings_.heads);
    return merge_heads(attend(parts[0], parts[1], parts[2], bias));
  }

  Tensor forward_fused(const Tensor& x, const Tensor& residual, Activation activation) override {
    const int64_t side = settings_.window;
    Tensor y = padded_to(side, x);
    const Windows windows{y.size(1) / side, y.size(2) / side, side};
    const Tensor bias = relative_position_bias(bias_table(), index_, side);
    if (settings_.shifts && windows.rows * windows.columns > 1) {
      const WindowShift shift = settings_.shifts->get(windows, bias);
      y = shift.join(attend_within(shift.split(y), shift.mask() + bias));
    } else {
      y = windows.join(attend_within(windows.split(y), bias));
    }
    for (const int64_t dim : {1, 2}) {
      if (y.size(dim) > x.size(dim)) y = y.slice(dim, 0, x.size(dim));
    }
    // The projection treats each token alone, so it can come last, where it adds the residual.
    return projection_(y, residual, activation);
  }

  BlockSettings settings_;
  Layer& qkv_;
  Linear& projection_;
  Tensor index_;
};

class ShiftedWindowAttention : public WindowAttention {
 public:
  explicit ShiftedWindowAttention(const BlockSettings& settings)
      : WindowAttention(typeid(ShiftedWindowAttention), settings,
                        std::make_unique<Linear>(settings.width, 3 * settings.width)),
        table_(add_parameter("relative_position_bias_table",
                             init::normal_(empty({relative_positions(settings.window), settings.heads}), 0,
                                           initial_deviation))) {
    add_index();
  }

 private:
  Tensor bias_table() override { return table_; }
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias) override {
    return scaled_dot_product_attention(query, key, value, {.attn_mask = bias});
  }

  Tensor table_;
};

/// The packed projection of v2. Its bias has a part for the keys, which is never used.
class LinearWithoutKeyBias : public Linear {
 public:
  explicit LinearWithoutKeyBias(int64_t width) : Linear(width, 3 * width) {}

  Tensor forward(const Tensor& x) override {
    std::vector<Tensor> parts = bias().chunk(3);
    parts[1] = zeros_like(parts[1]);
    return linear(x, weight(), cat(parts));
  }
};

/// Each offset's two coordinates on a logarithmic scale: [1, 2 side - 1, 2 side - 1, 2].
Tensor relative_coordinates(int64_t side) {
  const Tensor offsets = arange(1 - side, side) / (side - 1) * 8;
  const Tensor scaled = sign(offsets) * log1p(abs(offsets)) / std::log(8.0);
  const Tensor columns = scaled.expand({1, scaled.numel(), scaled.numel()});
  return stack({columns.transpose(1, 2), columns}, 3).contiguous();
}

/// Scores are cosines times a learnt scale, and a small network makes the bias of the offsets.
class ShiftedWindowAttentionV2 : public WindowAttention {
 public:
  explicit ShiftedWindowAttentionV2(const BlockSettings& settings)
      : WindowAttention(typeid(ShiftedWindowAttentionV2), settings,
                        std::make_unique<LinearWithoutKeyBias>(settings.width)),
        log_scale_(add_parameter("logit_scale", full({settings.heads, 1, 1}, std::log(10.0)))),
        coordinates_(add_buffer("relative_coords_table", relative_coordinates(settings.window))),
        bias_mlp_(add("cpb_mlp",
                      Sequential{Linear(2, 512), ReLU(), Linear(512, settings.heads, {.bias = false})})) {
    add_index();
  }

 private:
  Tensor bias_table() override { return 16 * sigmoid(flatten(bias_mlp_(coordinates_), 0, 2)); }
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias) override {
    const Tensor scale = exp(clamp(log_scale_, {}, std::log(100.0)));
    return scaled_dot_product_attention(normalize(query, {.dim = -1}) * scale, normalize(key, {.dim = -1}),
                                        value, {.attn_mask = bias, .scale = 1});
  }

  Tensor log_scale_;
  Tensor coordinates_;
  Sequential& bias_mlp_;
};

std::unique_ptr<FusingLayer> attention_of(const BlockSettings& settings, bool is_v2) {
  if (is_v2) return std::make_unique<ShiftedWindowAttentionV2>(settings);
  return std::make_unique<ShiftedWindowAttention>(settings);
}

class SwinTransformerBlock : public Layer {
 public:
  SwinTransformerBlock(const BlockSettings& settings, bool is_v2, double drop_chance)
      : is_v2_(is_v2),
        norm1_(add("norm1", LayerNorm(settings.width))),
        attention_(add("attn", attention_of(settings, is_v2))),
        depth_(add("stochastic_depth", StochasticDepth(drop_chance))),
        norm2_(add("norm2", LayerNorm(settings.width))),
        mlp_(add("mlp", Mlp(settings.width))) {}

  Tensor forward(const Tensor& x) override { return step(norm2_, mlp_, step(norm1_, attention_, x)); }

 private:
  /// v2 normalises a branch's output, and not its input.
  Tensor step(LayerNorm& norm, FusingLayer& branch, const Tensor& x) {
    return is_v2_ ? add_to_shortcut(x, depth_, norm(branch(x)))
                  : add_branch(x, depth_, branch, normalized_for(branch, norm, x));
  }

  bool is_v2_;
  LayerNorm& norm1_;
  FusingLayer& attention_;
  StochasticDepth& depth_;
  LayerNorm& norm2_;
  Mlp& mlp_;
};

/// Makes one token of each 2 x 2.
class PatchMerging : public Layer {
 public:
  PatchMerging(int64_t width, bool is_v2)
      : is_v2_(is_v2),
        reduction_(add("reduction", Linear(4 * width, 2 * width, {.bias = false}))),
        norm_(add("norm", LayerNorm((is_v2 ? 2 : 4) * width))) {}

  Tensor forward(const Tensor& x) override {
    const Tensor even = padded_to(2, x);
    const Tensor squares =
        even.reshape({even.size(0), even.size(1) / 2, 2, even.size(2) / 2, 2, even.size(3)});
    // The four are joined column by column.
    const Tensor joined = flatten(squares.permute({0, 1, 3, 4, 2, 5}), 3);
    return is_v2_ ? norm_(reduction_(joined)) : reduction_(normalized_for(reduction_, norm_, joined));
  }

 private:
  bool is_v2_;
  Linear& reduction_;
  LayerNorm& norm_;
};

class SwinTransformer : public Model {
 public:
  SwinTransformer(const Layout& layout, const Head& head)
      : stages_(add("features", Sequential())),
        norm_(add("norm", LayerNorm(layout.width << (layout.depths.size() - 1)))) {
    int64_t width = layout.width;
    stages_.append(
        Sequential{Conv2d(3, width, patch, {.stride = patch}), Permute::to_tokens(), LayerNorm(width)});
    const auto shifts = std::make_shared<WindowShifts>();
    const int64_t blocks = std::reduce(layout.depths.begin(), layout.depths.end());
    int64_t block = 0;
    for (const int64_t depth : layout.depths) {
      if (block > 0) {
        stages_.append(PatchMerging(width, layout.is_v2));
        width *= 2;
      }
      Sequential& stage = stages_.append(Sequential());
      for (int64_t i = 0; i < depth; ++i) {
        stage.append(SwinTransformerBlock(
            {width, width / layout.head_width, layout.window, i % 2 == 1 ? shifts : nullptr}, layout.is_v2,
            drop_chance(layout.last_drop_chance, block++, blocks)));
      }
    }
    initialise_linear_layers(*this, initial_deviation);
    set_head(add("head", head(width)), width);
    if (head.is_plain()) initialise_linear_layers(this->head(), initial_deviation);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    if (x.size(2) < patch || x.size(3) < patch) refuse_size(*this, x, std::to_string(patch) + " or more");
    return flatten_(pool_(permute_(norm_(stages_(x)))));
  }

  Sequential& stages_;
  LayerNorm& norm_;
  Permute& permute_ = add("permute", Permute::to_image());
  AdaptiveAvgPool2d& pool_ = add("avgpool", AdaptiveAvgPool2d(1));
  Flatten& flatten_ = add("flatten", Flatten());
};

ModelInfo row(const char* name, const Layout& layout, int64_t crop_size, int64_t resize_size) {
  const auto make = [layout](const Head& head, int64_t /*image_size*/) {
    return std::make_unique<SwinTransformer>(layout, head);
  };
  return {.name = name,
          .make = make,
          .min_size = patch,
          .crop_size = crop_size,
          .resize_size = resize_size,
          .is_bicubic = true};
}

}  // namespace

namespace family {

std::vector<ModelInfo> swin() {
  return {row("swin_t", {96, {2, 2, 6, 2}, 0.2}, 224, 232),
          row("swin_s", {96, {2, 2, 18, 2}, 0.3}, 224, 246),
          row("swin_b", {128, {2, 2, 18, 2}, 0.5}, 224, 238),
          row("swin_v2_t", {96, {2, 2, 6, 2}, 0.2, true}, 256, 260),
          row("swin_v2_s", {96, {2, 2, 18, 2}, 0.3, true}, 256, 260),
          row("swin_v2_b", {128, {2, 2, 18, 2}, 0.5, true}, 256, 272)};
}

}  // namespace family

namespace miniature {

// Their first maps are 3 x 3, so both the windows and the merging need padding.
std::vector<ModelInfo> swin() {
  return {row("miniature_swin", {8, {2, 1}, 0.2, false, 2, 8}, 12, 12),
          row("miniature_swin_v2", {8, {2, 1}, 0.2, true, 2, 8}, 12, 12)};
}

}  // namespace miniature
}  // namespace wick::nn::models
