// Which format a file's name asks for.
#pragma once

#include <cstdint>
#include <filesystem>

namespace wick::io {

enum class FileFormat : uint8_t {
  safetensors,
  torch,
  npz,
  npy,
  /// A well-known one that Wick does not write, such as ONNX or PNG.
  foreign,
  /// The name promises nothing.
  unnamed,
};

/// The format that the extension names, in any letter case.
FileFormat format_named_by(const std::filesystem::path& path);

}  // namespace wick::io
