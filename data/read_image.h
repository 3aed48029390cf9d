// One image file as a tensor.
#pragma once

#include <filesystem>

#include "wick/tensor/tensor.h"

namespace wick::data {

struct ReadImageOptions {
  bool apply_exif_orientation = false;
};

/// uint8 [3, H, W], with the values of Pillow's `convert("RGB")`. The format is told by the content.
Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options = {});

}  // namespace wick::data
