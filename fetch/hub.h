// Weights from the Hugging Face Hub, kept in the cache that the Python package huggingface_hub uses.
#pragma once

#include <filesystem>
#include <string>

namespace wick::io {

inline bool is_hub_name(const std::filesystem::path& source) { return source.native().starts_with("hf:"); }

/// The weights file of "hf:OWNER/REPO" or "hf:OWNER/REPO@REVISION", fetched unless the cache has it. If
/// it is an index, its shards lie beside it. `op` opens the errors.
std::filesystem::path fetch_from_hub(const std::string& op, const std::string& name);

/// `source` itself, unless it names the hub. Whoever reads a source twice asks once, and so gets one commit.
inline std::filesystem::path local_file(const std::string& op, const std::filesystem::path& source) {
  return is_hub_name(source) ? fetch_from_hub(op, source) : source;
}

}  // namespace wick::io
