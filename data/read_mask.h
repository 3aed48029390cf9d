// A segmentation mask's file as a tensor.
#pragma once

#include <filesystem>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// int64 [H, W], upright, with the numbers that a PNG or TIFF file stores: a palette's indices, or grey
/// values of up to 16 bits, unscaled. Transparency is ignored, and a file with colours is refused.
Tensor read_mask(const std::filesystem::path& path);

}  // namespace wick::data
