// A tensor as an image file.
#pragma once

#include <filesystem>

#include "wick/tensor/tensor.h"

namespace wick::data {

struct WriteImageOptions {
  /// From 1 to 100. Only a JPEG has one.
  int64_t quality = 75;
};

/// Saves uint8 [3, H, W] in colour, or [H, W] or [1, H, W] in grey, from any device. The name's ending picks
/// the format: .png, which keeps every value, or .jpg or .jpeg. The file is written whole or not at all.
void write_image(const Tensor& image, const std::filesystem::path& path, WriteImageOptions options = {});

}  // namespace wick::data
