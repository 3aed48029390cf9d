// MNIST's file format: a big-endian list of sizes, then bytes.
#pragma once

#include <filesystem>
#include <string>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// A uint8 tensor, from a file that is plain or gzipped. `op` opens the error messages.
Tensor read_idx(const std::string& op, const std::filesystem::path& path);

}  // namespace wick::data
