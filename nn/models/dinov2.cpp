// DINOv2 (Oquab et al., 2023), with the keys and initialisation of Meta's models, and a head on the class
// token.
#include "wick/nn/models/blocks.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/transformer_blocks.h"
#include "wick/nn/rounded_norm.h"
#include "wick/ops/attention.h"
#include "wick/ops/binary.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {
namespace {

struct Layout {
  int64_t heads;
  int64_t width;
  int64_t depth = 12;
  int64_t patch = 14;
};

constexpr double eps = 1e-6;

class Attention : public Layer {
 public:
  explicit Attention(const Layout& layout)
      : heads_(layout.heads),
        qkv_(add("qkv", Linear(layout.width, 3 * layout.width))),
        projection_(add("proj", Linear(layout.width, layout.width))) {}

  Tensor forward(const Tensor& x) override {
    const std::vector<Tensor> parts = split_heads(qkv_(x), heads_);
    return projection_(merge_heads(scaled_dot_product_attention(parts[0], parts[1], parts[2])));
  }

 private:
  int64_t heads_;
  Linear& qkv_;
  Linear& projection_;
};

class LayerScale : public Layer {
 public:
  explicit LayerScale(int64_t width) : gamma_(add_parameter("gamma", ones({width}))) {}
  Tensor forward(const Tensor& x) override { return x * gamma_; }

 private:
  Tensor gamma_;
};

class Block : public Layer {
 public:
  explicit Block(const Layout& layout)
      : norm1_(add("norm1", LayerNorm(layout.width, {.eps = eps}))),
        attention_(add("attn", Attention(layout))),
        scale1_(add("ls1", LayerScale(layout.width))),
        norm2_(add("norm2", LayerNorm(layout.width, {.eps = eps}))),
        mlp_(add("mlp", Sequential{Named("fc1", Linear(layout.width, mlp_ratio * layout.width)),
                                   Named("act", GELU()),
                                   Named("fc2", Linear(mlp_ratio * layout.width, layout.width))})),
        scale2_(add("ls2", LayerScale(layout.width))) {}

  Tensor forward(const Tensor& x) override {
    const Tensor y = x + scale1_(attention_(normalized_for(attention_, norm1_, x)));
    return y + scale2_(mlp_(normalized_for(mlp_, norm2_, y)));
  }

 private:
  LayerNorm& norm1_;
  Attention& attention_;
  LayerScale& scale1_;
  LayerNorm& norm2_;
  Sequential& mlp_;
  LayerScale& scale2_;
};

class DINOv2 : public Model {
 public:
  DINOv2(const Layout& layout, const Head& head, int64_t image_size)
      : side_(image_size),
        patch_(layout.patch),
        class_token_(add_parameter("cls_token", init::normal_(empty({1, 1, layout.width}), 0, 1e-6))),
        positions_(add_parameter(
            "pos_embed", init::normal_(empty({1, 1 + (side_ / patch_) * (side_ / patch_), layout.width}), 0,
                                       initial_deviation))),
        embedding_(add("patch_embed",
                       Sequential(Named("proj", Conv2d(3, layout.width, patch_, {.stride = patch_}))))),
        blocks_(add("blocks", Sequential())),
        norm_(add("norm", LayerNorm(layout.width, {.eps = eps}))) {
    // Only pre-training uses it, but the files hold it. As a parameter that gets no gradient, it would make
    // DataParallel wait for the GPU in each step.
    add_buffer("mask_token", zeros({1, layout.width}));
    for (int64_t i = 0; i < layout.depth; ++i) blocks_.append(Block(layout));
    initialise_linear_layers(*this, initial_deviation);
    set_head(add("head", head(layout.width)), layout.width);
    if (head.is_plain()) initialise_linear_layers(this->head(), initial_deviation);
  }

 private:
  Tensor forward_features(const Tensor& x) override {
    check_made_for(*this, x, side_, patch_);
    return norm_(blocks_(with_class_token(class_token_, embedding_(x)) + positions_)).select(1, 0);
  }

  int64_t side_;
  int64_t patch_;
  Tensor class_token_;
  Tensor positions_;
  Sequential& embedding_;
  Sequential& blocks_;
  LayerNorm& norm_;
};

ModelInfo row(const char* name, const Layout& layout, const char* weights) {
  const auto make = [layout](const Head& head, int64_t image_size) {
    return std::make_unique<DINOv2>(layout, head, image_size);
  };
  return {.name = name,
          .make = make,
          .weights = weights,
          .min_size = layout.patch,
          .size_step = layout.patch,
          .is_bicubic = true};
}

}  // namespace

namespace family {

std::vector<ModelInfo> dinov2() {
  return {row("dinov2_vits14", {.heads = 6, .width = 384}, "hf:facebook/dinov2-small"),
          row("dinov2_vitb14", {.heads = 12, .width = 768}, "hf:facebook/dinov2-base")};
}

}  // namespace family

namespace miniature {

std::vector<ModelInfo> dinov2() {
  ModelInfo info = row("miniature_dinov2", {.heads = 2, .width = 16, .depth = 1, .patch = 4}, "");
  info.crop_size = 8;
  return {info};
}

}  // namespace miniature
}  // namespace wick::nn::models
