// One image file as a tensor.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/tensor/tensor.h"

namespace wick::data {

struct ReadImageOptions {
  /// Turns a photo as its EXIF tag says.
  bool apply_exif_orientation = true;
  /// Takes the colour that is stored under a transparent pixel, as Pillow does, in place of white.
  bool drop_alpha = false;
  /// The 16-bit value that becomes 255, as do all above it. By default it is 65535, and an image that this
  /// would leave almost black is refused.
  std::optional<int64_t> white_level{};

  bool operator==(const ReadImageOptions&) const = default;
};

/// uint8 [3, H, W], upright and over white, as a viewer shows it. The format is told by the content.
Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options = {});

}  // namespace wick::data
