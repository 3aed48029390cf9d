// The kinds of Error whose parts a caller can read, so that none has to take a message apart.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "wick/base/error.h"

namespace wick {

/// What fail() throws.
struct OpError : Error {
  OpError(std::string_view op, std::string_view message);

  /// The message without the op's name in front. Within a layer, the layer's path is there instead, and
  /// stays.
  std::string summary;
};

/// A file cannot be read. The message is "op: path: reason".
struct FileError : OpError {
  FileError(std::string_view op, const std::filesystem::path& path, const std::string& reason)
      : OpError(op, path.string() + ": " + reason), path(path), reason(reason) {}

  std::filesystem::path path;
  std::string reason;
};

/// A folder holds nothing of what was sought in it.
struct NotFoundError : OpError {
  using OpError::OpError;
};

/// Several things failed side by side. The message has a line for each.
struct ErrorGroup : Error {
  ErrorGroup(const std::string& lines, const std::vector<OpError>& errors) : Error(lines), errors(errors) {}

  std::vector<OpError> errors;
};

}  // namespace wick
