// The config.json that timm and transformers save beside weights, and transformers' preprocessor_config.json.
#pragma once

#include <map>
#include <optional>

#include "wick/nn/models/pretrained_config.h"

namespace wick::nn::models::pretrained {

enum class Library : uint8_t { torchvision, meta, timm, transformers };

struct Config {
  Library library = Library::timm;
  /// timm's architecture, or transformers' model_type.
  std::string architecture{};
  /// timm's model_args and global_pool, or all of transformers' entries. Texts are without their quotes, and
  /// lists and objects are cut short.
  std::map<std::string, std::string> entries{};
  bool has_square_images = true;
  /// Wick's Inception takes images as torchvision's does, and itself brings them to timm's range.
  std::optional<bool> transform_input{};
  std::vector<std::string> class_names{};
};

/// There is none if `folder` has no config.json, or that of another program. `op` opens the errors.
std::optional<Config> read_config(const std::string& op, const std::filesystem::path& folder);
/// For a folder that has this config. Throws at preprocessing that Wick cannot repeat.
Preprocessing read_preprocessing(const std::string& op, const std::filesystem::path& folder,
                                 const Config& config);

}  // namespace wick::nn::models::pretrained
