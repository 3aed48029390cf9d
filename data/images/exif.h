// EXIF's orientation tag, which says how a camera was held.
#pragma once

#include <string_view>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// What opens the EXIF block in a JPEG file, and sometimes in others.
inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// From 1 to 8. A block that is damaged, or has no such tag, gives 1.
int exif_orientation(std::string_view block);

inline bool swaps_sides(int orientation) { return orientation >= 5; }

/// The upright image, as Pillow's exif_transpose makes it. Both are uint8 [3, H, W] in the order H, W, C.
Tensor upright(const Tensor& image, int orientation);

}  // namespace wick::data
