// timm's layouts.
#include "wick/nn/models/pretrained/layout.h"

namespace wick::nn::models::pretrained {
namespace {

constexpr Requirement average_pool{"global_pool", "avg"};
constexpr Requirement class_token{"global_pool", "token"};
constexpr double batch_norm_eps = 1e-5;

/// `first`, and then the rules for the blocks of EfficientNet and MobileNetV3. torchvision numbers the parts
/// that a block has, so a part's key depends on those before it.
std::vector<Rename> inverted_residuals(std::vector<Rename> first) {
  constexpr std::string_view projects = "conv_pwl.weight";
  constexpr std::string_view expands = "bn3.weight";
  constexpr std::string_view excites = "se.conv_reduce.weight";
  first.insert(first.end(), {{"conv_pw.", "block.0.0.", expands},
                             {"conv_pw.", "block.2.0.", excites},
                             {"conv_pw.", "block.1.0."},
                             {"conv_exp.", "block.0.0."},
                             {"conv_dw.", "block.1.0.", expands},
                             {"conv_dw.", "block.0.0."},
                             {"se.conv_reduce.", "block.2.fc1.", expands},
                             {"se.conv_reduce.", "block.1.fc1."},
                             {"se.conv_expand.", "block.2.fc2.", expands},
                             {"se.conv_expand.", "block.1.fc2."},
                             {"conv_pwl.", "block.3.0.", excites},
                             {"conv_pwl.", "block.2.0.", expands},
                             {"conv_pwl.", "block.1.0."},
                             {"bn1.", "block.0.1."},
                             {"bn2.", "block.1.1.", projects},
                             {"bn2.", "block.2.1.", excites},
                             {"bn2.", "block.1.1."},
                             {"bn3.", "block.3.1.", excites},
                             {"bn3.", "block.2.1."}});
  return first;
}

Layout timm_efficientnet() {
  return {.family = families::efficientnet,
          .key = "conv_stem.weight",
          .architectures = {"efficientnet_b0", "efficientnet_b1", "efficientnet_b2", "efficientnet_b3",
                            "efficientnet_b4", "efficientnet_b5", "efficientnet_b6", "efficientnet_b7",
                            "efficientnetv2_s", "efficientnetv2_m", "efficientnetv2_l"},
          .requirements = {average_pool},
          .eps = batch_norm_eps,
          .renames = {{"conv_stem.", "features.0.0."},
                      {"bn1.", "features.0.1."},
                      {"conv_head.", "features.{s+1}.0."},
                      {"bn2.", "features.{s+1}.1."},
                      {"classifier.", "classifier.1."}},
          .block = {"blocks.#.#.", "features.{a+1}.{b}."},
          .in_block = inverted_residuals({{"conv.", "block.0.0."}})};
}

Layout timm_mobilenet_v3() {
  return {.family = families::mobilenet_v3,
          .key = "conv_stem.weight",
          .architectures = {"mobilenetv3_large_100", "mobilenetv3_small_100"},
          .requirements = {average_pool},
          .eps = batch_norm_eps,
          .renames = {{"conv_stem.", "features.0.0."},
                      {"bn1.", "features.0.1."},
                      {"conv_head.", "classifier.0."},
                      {"classifier.", "classifier.3."}},
          .block = {"blocks.#.#.", "features.{n+1}."},
          .in_block = inverted_residuals({{"conv.", "0."}, {"bn1.", "1.", "conv.weight"}})};
}

Layout timm_convnext() {
  return {.family = families::convnext,
          .key = "stem.0.weight",
          .architectures = {"convnext_tiny", "convnext_small", "convnext_base", "convnext_large"},
          .requirements = {average_pool},
          .renames = {{"stem.", "features.0."},
                      {"stages.#.downsample.", "features.{2a}."},
                      {"head.norm.", "classifier.0."},
                      {"head.fc.", "classifier.2."}},
          .block = {"stages.#.blocks.#.", "features.{2a+1}.{b}."},
          .in_block = {{"gamma", "layer_scale"},
                       {"conv_dw.", "block.0."},
                       {"norm.", "block.2."},
                       {"mlp.fc1.", "block.3."},
                       {"mlp.fc2.", "block.5."}}};
}

Layout timm_vit() {
  return {.family = families::vit,
          .key = "cls_token",
          .architectures = {"vit_base_patch16_224", "vit_base_patch16_384", "vit_base_patch32_224",
                            "vit_base_patch32_384", "vit_large_patch16_224", "vit_large_patch16_384",
                            "vit_large_patch32_224", "vit_large_patch32_384", "vit_huge_patch14_224",
                            "deit_base_patch16_224", "deit_base_patch16_384"},
          .requirements = {class_token},
          .renames = {{"cls_token", "class_token"},
                      {"pos_embed", "encoder.pos_embedding"},
                      {"patch_embed.proj.", "conv_proj."},
                      {"norm.", "encoder.ln."},
                      {"head.", "heads.head."}},
          .block = {"blocks.#.", "encoder.layers.encoder_layer_{a}."},
          .in_block = {{"norm1.", "ln_1."},
                       {"attn.qkv.", "self_attention.in_proj_"},
                       {"attn.proj.", "self_attention.out_proj."},
                       {"norm2.", "ln_2."},
                       {"mlp.fc1.", "mlp.0."},
                       {"mlp.fc2.", "mlp.3."}}};
}

}  // namespace

std::vector<Layout> timm_layouts() {
  // The first four have Wick's keys.
  std::vector<Layout> layouts{
      {.family = families::resnet,
       .architectures = {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d",
                         "resnext101_32x8d", "resnext101_64x4d", "wide_resnet50_2", "wide_resnet101_2"},
       .requirements = {average_pool}},
      {.family = families::densenet,
       .architectures = {"densenet121", "densenet161", "densenet169", "densenet201"},
       .requirements = {average_pool}},
      {.family = families::inception, .architectures = {"inception_v3"}, .requirements = {average_pool}},
      {.family = families::dinov2,
       .architectures = {"vit_small_patch14_dinov2", "vit_base_patch14_dinov2"},
       .requirements = {class_token}},
      timm_efficientnet(),
      timm_mobilenet_v3(),
      timm_convnext(),
      timm_vit()};
  for (Layout& layout : layouts) {
    layout.library = Library::timm;
    layout.wrapper = "timm_model.";
  }
  return layouts;
}

}  // namespace wick::nn::models::pretrained
