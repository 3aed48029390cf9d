// Checksums of bytes and of files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace wick::io {

/// zlib's CRC-32 of `bytes`, which follow bytes whose CRC is `before`.
uint32_t crc32_of(std::string_view bytes, uint32_t before = 0);

/// The first 8 bytes of the SHA-256, as a little-endian number. Unlike a CRC-32, it tells millions of inputs
/// apart.
int64_t short_sha256_of(std::string_view bytes);

/// The file's checksum as "KIND:HEX", of the same kind as `like`, or nothing if there is no such file. The
/// kinds are md5 and sha256, and git-sha1 and git-sha256 for what `git hash-object` gives. `op` opens the
/// errors.
std::optional<std::string> checksum_of(const std::string& op, const std::filesystem::path& path,
                                       const std::string& like);

}  // namespace wick::io
