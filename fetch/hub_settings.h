// What the environment says about the Hugging Face Hub, read as the Python package huggingface_hub reads it.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace wick::io {

struct HubSettings {
  /// The hub's URL, without a slash at the end.
  std::string endpoint;
  std::filesystem::path cache;
  /// The token is empty if there is none.
  std::string token;
  /// The variable that forbids requests, or nothing.
  std::string offline_by;
  /// How long the hub may stay silent when asked about a file, and when asked for it.
  std::optional<std::chrono::seconds> head_timeout;
  std::optional<std::chrono::seconds> download_timeout;
};

/// `op` opens the errors.
HubSettings read_hub_settings(const std::string& op);

}  // namespace wick::io
