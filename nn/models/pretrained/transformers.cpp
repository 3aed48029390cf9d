// transformers' layouts: those of its files and, where version 5 has others, those of its state dicts.
#include "wick/nn/models/pretrained/layout.h"

namespace wick::nn::models::pretrained {
namespace {

constexpr Library library = Library::transformers;
constexpr Requirement exact_gelu{"hidden_act", "gelu"};

/// `first`, and then the rules that pack the three projections into `packed` and move the last to `out`.
std::vector<Rename> with_attention(std::vector<Rename> first, std::string_view packed, std::string_view out) {
  first.insert(first.end(), {{.from = "attention.attention.query.", .to = packed, .third = 1},
                             {.from = "attention.attention.key.", .to = packed, .third = 2},
                             {.from = "attention.attention.value.", .to = packed, .third = 3},
                             {"attention.output.dense.", out},
                             {.from = "attention.q_proj.", .to = packed, .third = 1},
                             {.from = "attention.k_proj.", .to = packed, .third = 2},
                             {.from = "attention.v_proj.", .to = packed, .third = 3},
                             {"attention.o_proj.", out}});
  return first;
}

Layout resnet() {
  return {.library = library,
          .family = families::resnet,
          .key = "embedder.embedder.convolution.weight",
          .wrapper = "resnet.",
          .architectures = {"resnet"},
          .requirements = {{"hidden_act", "relu"},
                           {"downsample_in_first_stage", "false"},
                           {"downsample_in_bottleneck", "false"}},
          .renames = {{"embedder.embedder.convolution.", "conv1."},
                      {"embedder.embedder.normalization.", "bn1."},
                      {"classifier.1.", "fc."}},
          .block = {"encoder.stages.#.layers.#.", "layer{a+1}.{b}."},
          .in_block = {{"layer.#.convolution.", "conv{c+1}."},
                       {"layer.#.normalization.", "bn{c+1}."},
                       {"shortcut.convolution.", "downsample.0."},
                       {"shortcut.normalization.", "downsample.1."}}};
}

Layout convnext() {
  return {.library = library,
          .family = families::convnext,
          .key = "embeddings.patch_embeddings.weight",
          .wrapper = "convnext.",
          .architectures = {"convnext"},
          .requirements = {exact_gelu},
          .eps = 1e-12,
          .eps_layer = "classifier.0",
          .renames = {{"embeddings.patch_embeddings.", "features.0.0."},
                      {"embeddings.layernorm.", "features.0.1."},
                      {"encoder.stages.#.downsampling_layer.", "features.{2a}."},
                      {"layernorm.", "classifier.0."},
                      {"classifier.", "classifier.2."}},
          .block = {"encoder.stages.#.layers.#.", "features.{2a+1}.{b}."},
          .in_block = {{"layer_scale_parameter", "layer_scale"},
                       {"dwconv.", "block.0."},
                       {"layernorm.", "block.2."},
                       {"pwconv1.", "block.3."},
                       {"pwconv2.", "block.5."}}};
}

/// `key` lies in the first of the blocks that `block` names.
Layout vit(std::string_view key, std::string_view block) {
  return {.library = library,
          .family = families::vit,
          .key = key,
          .wrapper = "vit.",
          .architectures = {"vit"},
          .requirements = {exact_gelu},
          .eps = 1e-12,
          // The pooler is a head of its own, which the classifier does not use.
          .renames = {{"embeddings.cls_token", "class_token"},
                      {"embeddings.position_embeddings", "encoder.pos_embedding"},
                      {"embeddings.patch_embeddings.projection.", "conv_proj."},
                      {"layernorm.", "encoder.ln."},
                      {"pooler.", ""},
                      {"classifier.", "heads.head."}},
          .block = {block, "encoder.layers.encoder_layer_{a}."},
          .in_block = with_attention({{"layernorm_before.", "ln_1."},
                                      {"layernorm_after.", "ln_2."},
                                      {"intermediate.dense.", "mlp.0."},
                                      {"output.dense.", "mlp.3."},
                                      {"mlp.fc1.", "mlp.0."},
                                      {"mlp.fc2.", "mlp.3."}},
                                     "self_attention.in_proj_", "self_attention.out_proj.")};
}

Layout dinov2() {
  return {.library = library,
          .family = families::dinov2,
          .key = "embeddings.cls_token",
          .wrapper = "dinov2.",
          .architectures = {"dinov2"},
          .requirements = {exact_gelu},
          .eps = 1e-6,
          // Its classifier takes the mean of the patches too, so it has another shape than a head of Wick's.
          .renames = {{"embeddings.cls_token", "cls_token"},
                      {"embeddings.mask_token", "mask_token"},
                      {"embeddings.position_embeddings", "pos_embed"},
                      {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
                      {"layernorm.", "norm."},
                      {"classifier.", ""}},
          .block = {"encoder.layer.#.", "blocks.{a}."},
          .in_block = with_attention({{"layer_scale#.lambda1", "ls{b}.gamma"}}, "attn.qkv.", "attn.proj.")};
}

}  // namespace

std::vector<Layout> transformers_layouts() {
  return {resnet(), convnext(), vit("encoder.layer.0.layernorm_before.weight", "encoder.layer.#."),
          vit("layers.0.layernorm_before.weight", "layers.#."), dinov2()};
}

}  // namespace wick::nn::models::pretrained
