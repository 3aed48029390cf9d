// The orientation tag of EXIF or XMP, which says how a camera was held.
#pragma once

#include <optional>
#include <string_view>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// What opens the EXIF block in a JPEG file, and sometimes in others.
inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// The tag from 1 to 8, where any other value counts as 1; or nothing if the block is damaged or lacks it.
std::optional<int> exif_orientation(std::string_view block);
std::optional<int> xmp_orientation(std::string_view packet);

/// What the metadata of one file states. As in Pillow, XMP counts only if EXIF is silent.
struct StatedOrientation {
  int value() const { return exif.value_or(xmp.value_or(1)); }

  std::optional<int> exif;
  std::optional<int> xmp;
};

inline bool swaps_sides(int orientation) { return orientation >= 5; }

/// An image among stored RGB bytes. Its pixel (y, x) starts at byte `corner + y * down + x * right`.
struct PixelWalk {
  int64_t height;
  int64_t width;
  int64_t corner;
  int64_t down;
  int64_t right;
};

/// The upright image, among the bytes of one that is stored with this size.
PixelWalk upright_walk(int64_t height, int64_t width, int orientation);

/// The upright image, as Pillow's exif_transpose makes it. Both are uint8 [3, H, W] in the order H, W, C.
Tensor upright(const Tensor& image, int orientation);

}  // namespace wick::data
