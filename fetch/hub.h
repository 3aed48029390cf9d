// Weights from the Hugging Face Hub, kept in the cache that the Python package huggingface_hub uses.
#pragma once

#include <array>
#include <filesystem>
#include <string>

namespace wick::io {

/// The names of a repository's weights, in the order in which they are looked for.
inline constexpr std::array<const char*, 4> weight_files = {
    "model.safetensors", "pytorch_model.bin", "model.safetensors.index.json", "pytorch_model.bin.index.json"};
inline constexpr const char* config_file = "config.json";
inline constexpr const char* preprocessor_file = "preprocessor_config.json";

inline bool is_hub_name(const std::filesystem::path& source) { return source.native().starts_with("hf:"); }

/// The weights file of "hf:OWNER/REPO" or "hf:OWNER/REPO@REVISION", fetched unless the cache has it. If
/// it is an index, its shards lie beside it. `op` opens the errors.
std::filesystem::path fetch_from_hub(const std::string& op, const std::string& name);
/// The same, with those of the two config files that this commit has beside it. If the hub is out of reach,
/// only those that the cache has are there.
std::filesystem::path fetch_with_configs(const std::string& op, const std::string& name);

/// `source` itself, unless it names the hub. Whoever reads a source twice asks once, and so gets one commit.
inline std::filesystem::path local_file(const std::string& op, const std::filesystem::path& source) {
  return is_hub_name(source) ? fetch_from_hub(op, source) : source;
}

}  // namespace wick::io
