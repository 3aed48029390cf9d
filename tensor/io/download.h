// Fetching a file over HTTP, so that it is either whole or absent.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace wick::io {

struct Download {
  /// Mirrors, tried in turn.
  std::vector<std::string> urls{};
  std::filesystem::path path{};
  /// "md5:HEX" or "sha256:HEX".
  std::string checksum{};
};

/// Of several processes that ask for one path, one fetches it and the others wait. `op` opens the errors.
void download(const std::string& op, const Download& request);

}  // namespace wick::io
