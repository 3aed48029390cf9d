// The checksums that servers publish for their files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace wick::io {

/// The file's checksum as "KIND:HEX", of the same kind as `like`, or nothing if there is no such file. The
/// kinds are md5 and sha256, and git-sha1 and git-sha256 for what `git hash-object` gives. `op` opens the
/// errors.
std::optional<std::string> checksum_of(const std::string& op, const std::filesystem::path& path,
                                       const std::string& like);

}  // namespace wick::io
