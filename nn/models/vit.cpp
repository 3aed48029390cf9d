// The Vision Transformer (Dosovitskiy et al., 2020), with torchvision's keys and initialisation.
#include <cmath>

#include "wick/nn/attention.h"
#include "wick/nn/layer_call.h"
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/transformer_blocks.h"
#include "wick/nn/rounded_norm.h"
#include "wick/ops/binary.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  int64_t patch;
  int64_t depth;
  int64_t heads;
  int64_t width;
};

constexpr double eps = 1e-6;

class EncoderBlock : public Layer {
 public:
  explicit EncoderBlock(const Layout& layout)
      : norm1_(add("ln_1", LayerNorm(layout.width, {.eps = eps}))),
        attention_(
            add("self_attention", MultiheadAttention(layout.width, layout.heads, {.batch_first = true}))),
        norm2_(add("ln_2", LayerNorm(layout.width, {.eps = eps}))),
        mlp_(add("mlp", Mlp(layout.width))) {
    for (const NamedModule& child : mlp_.named_children()) {
      if (const auto* const layer = dynamic_cast<const Linear*>(&child.module)) {
        init::xavier_uniform_(layer->weight());
        init::normal_(layer->bias(), 0, 1e-6);
      }
    }
  }

  Tensor forward(const Tensor& x) override {
    return feed_forward(x + attention_(normalized_for(attention_, norm1_, x)));
  }

  /// forward(x).slice(1, 0, 1). The other tokens serve only as keys and values.
  Tensor first_token(const Tensor& x) {
    const LayerCall call(*this);
    const Tensor y = normalized_for(attention_, norm1_, x);
    return feed_forward(x.slice(1, 0, 1) + attention_(y.slice(1, 0, 1), y, y));
  }

 private:
  Tensor feed_forward(const Tensor& x) { return mlp_(normalized_for(mlp_, norm2_, x), x); }

  LayerNorm& norm1_;
  MultiheadAttention& attention_;
  LayerNorm& norm2_;
  Mlp& mlp_;
};

class Encoder : public Layer {
 public:
  Encoder(const Layout& layout, int64_t patches)
      : positions_(add_parameter("pos_embedding",
                                 init::normal_(empty({1, 1 + patches, layout.width}), 0, initial_deviation))),
        blocks_(add("layers", Sequential())),
        norm_(add("ln", LayerNorm(layout.width, {.eps = eps}))) {
    for (int64_t i = 0; i < layout.depth; ++i)
      blocks_.append(Named("encoder_layer_" + std::to_string(i), EncoderBlock(layout)));
  }

  Tensor forward(const Tensor& x) override { return norm_(blocks_(x + positions_)); }

  /// The class token [N, C] of the result. Unless a hook is to see the others, the last block leaves them
  /// out.
  Tensor class_token(const Tensor& x) {
    auto* const last = dynamic_cast<EncoderBlock*>(&blocks_[-1]);
    if (last == nullptr || has_forward_hooks() || blocks_.has_forward_hooks() || has_hooks_within(*last) ||
        norm_.has_forward_hooks())
      return (*this)(x).select(1, 0);
    const LayerCall call(*this);
    Tensor y = x + positions_;
    for (int64_t i = 0; i + 1 < blocks_.size(); ++i) y = blocks_[i](y);
    return norm_(last->first_token(y)).select(1, 0);
  }

 private:
  Tensor positions_;
  Sequential& blocks_;
  LayerNorm& norm_;
};

class VisionTransformer : public Model {
 public:
  VisionTransformer(const Layout& layout, const Head& head, int64_t image_size)
      : side_(image_size),
        patch_(layout.patch),
        class_token_(add_parameter("class_token", zeros({1, 1, layout.width}))),
        projection_(add("conv_proj", Conv2d(3, layout.width, patch_, {.stride = patch_}))),
        encoder_(add("encoder", Encoder(layout, (side_ / patch_) * (side_ / patch_)))) {
    init::normal_(projection_.weight(), 0, 1 / std::sqrt(static_cast<double>(3 * patch_ * patch_)));
    init::zeros_(projection_.bias());
    set_classifier(add("heads", Sequential(Named("head", head(layout.width)))), layout.width);
    if (!head.is_plain()) return;
    for (const Tensor& parameter : this->head().parameters()) init::zeros_(parameter);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    check_made_for(*this, x, side_, patch_);
    return encoder_.class_token(with_class_token(class_token_, projection_(x)));
  }

  int64_t side_;
  int64_t patch_;
  Tensor class_token_;
  Conv2d& projection_;
  Encoder& encoder_;
};

ModelInfo row(const char* name, const Layout& layout, const char* weights, int64_t resize_size) {
  const auto make = [layout](const Head& head, int64_t image_size) {
    return std::make_unique<VisionTransformer>(layout, head, image_size);
  };
  return {.name = name,
          .make = make,
          .weights = weights,
          .min_size = layout.patch,
          .size_step = layout.patch,
          .resize_size = resize_size};
}

}  // namespace

namespace family {

std::vector<ModelInfo> vit() {
  std::vector<ModelInfo> rows{
      row("vit_b_16", {16, 12, 12, 768}, "hf:google/vit-base-patch16-224", 256),
      row("vit_b_32", {32, 12, 12, 768}, "hf:timm/vit_base_patch32_224.augreg_in21k_ft_in1k", 256),
      row("vit_l_16", {16, 24, 16, 1024}, "hf:timm/vit_large_patch16_224.augreg_in21k_ft_in1k", 242),
      row("vit_l_32", {32, 24, 16, 1024}, "hf:timm/vit_large_patch32_384.orig_in21k_ft_in1k", 256),
      row("vit_h_14", {14, 32, 16, 1280}, "hf:timm/vit_huge_patch14_224.orig_in21k", 224)};
  rows.back().is_bicubic = true;
  return rows;
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> vit() {
  ModelInfo info = row("miniature_vit", {.patch = 4, .depth = 1, .heads = 2, .width = 16}, "", 8);
  info.crop_size = 8;
  return {info};
}

}  // namespace miniature
}  // namespace wick::nn::models
