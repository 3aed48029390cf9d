// What a tensor file holds, as it is stored.
#pragma once

#include <vector>

#include "wick/tensor/io/file.h"

namespace wick {

struct TensorInfo {
  std::string name{};
  /// PyTorch's name for the type in the file, such as "float16", which load() may widen. A type that Wick
  /// cannot hold keeps the file's own name for it.
  std::string stored_type{};
  Shape shape{};
};

/// The tensors that load() would return, in its order. Where the format allows, their values are not read.
std::vector<TensorInfo> list_tensors(const std::filesystem::path& path, const LoadFileOptions& options = {});

}  // namespace wick
