// Reading some of a file's tensors, so that the others cost nothing and may be of any type.
#pragma once

#include <functional>

#include "wick/tensor/io/file.h"

namespace wick::io {

/// Those tensors of load() whose names are `wanted`.
StateDict load_some(const std::filesystem::path& path, const LoadFileOptions& options,
                    const std::function<bool(const std::string& name)>& wanted);

}  // namespace wick::io
