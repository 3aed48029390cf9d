// How a library names the weights of a family of models, as a table. Each library's tables are in its file.
#pragma once

#include <string_view>
#include <vector>

#include "wick/nn/models/pretrained/config.h"
#include "wick/tensor/state_dict.h"

namespace wick::nn::models::pretrained {

struct Family {
  std::string_view name{};
  /// A key that Wick's models of this family have, and no others.
  std::string_view key{};
  /// The key of the position embeddings, [1, 1 + patches, width].
  std::string_view positions{};
  /// A key that only pre-training used, and that a file may lack.
  std::string_view unused{};
};

namespace families {
inline constexpr Family resnet{"ResNet", "layer1.0.conv1.weight"};
inline constexpr Family densenet{"DenseNet", "features.conv0.weight"};
inline constexpr Family googlenet{"GoogLeNet", "inception3a.branch1.conv.weight"};
inline constexpr Family inception{"Inception", "Mixed_5b.branch1x1.conv.weight"};
inline constexpr Family efficientnet{"EfficientNet", "features.2.0.block.0.0.weight"};
inline constexpr Family mobilenet_v3{"MobileNetV3", "features.1.block.0.0.weight"};
inline constexpr Family convnext{"ConvNeXt", "features.1.0.layer_scale"};
inline constexpr Family vit{"ViT", "class_token", "encoder.pos_embedding"};
inline constexpr Family dinov2{"DINOv2", "blocks.0.ls1.gamma", "pos_embed", "mask_token"};
}  // namespace families

/// Replaces the start of a key. Each # in `from` is a number, and `to` calls them {a}, {b} and {c}, or
/// {2a+1} and the like. {n} counts the blocks before this one, and {s} all the stages.
struct Rename {
  std::string_view from{};
  /// An empty one drops the key.
  std::string_view to{};
  /// The rule holds only in a block that also has this key.
  std::string_view beside{};
  /// 1, 2 or 3 for the query's, the key's and the value's share of one packed tensor.
  int third = 0;
};

/// An entry of the config that shapes do not show, and the one value of it that Wick builds.
struct Requirement {
  std::string_view entry;
  std::string_view value;
};

struct Layout {
  Library library{};
  Family family{};
  /// A key that tells this layout from torchvision's, if they differ.
  std::string_view key{};
  /// What its keys may start with, where a head was put on the backbone.
  std::string_view wrapper{};
  /// The config's architectures that Wick's family computes.
  std::vector<std::string_view> architectures{};
  std::vector<Requirement> requirements{};
  /// The library's epsilon, unless the config or Wick's family gives it, and the one layer that has it, if
  /// not all do.
  std::optional<double> eps{};
  std::string_view eps_layer{};
  /// For a family whose weights may need transform_input, the hashes in the names of the files that do.
  std::vector<std::string_view> transforming_files{};

  /// The first rule that fits a key applies, and a key that none fits stays as it is.
  std::vector<Rename> renames{};
  /// The start of a block's keys, and the rules for the rest of them.
  Rename block{};
  std::vector<Rename> in_block{};
};

/// With Meta's DINOv2, these are the layouts that Wick's models have themselves, and their older forms.
std::vector<Layout> torchvision_layouts();
std::vector<Layout> timm_layouts();
std::vector<Layout> transformers_layouts();

/// `given` under the keys of Wick's family.
StateDict rename_keys(const Layout& layout, const StateDict& given);

}  // namespace wick::nn::models::pretrained
