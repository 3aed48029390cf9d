// Checking and decoding an image file of any format that Wick reads.
#pragma once

#include "wick/data/images/format.h"
#include "wick/tensor/tensor.h"

namespace wick::data {

/// Pillow's limit, which is 512 MiB of RGB.
inline constexpr int64_t most_pixels = 178'956'970;
inline constexpr int64_t longest_side = 65'535;
inline constexpr int64_t most_image_file_bytes = int64_t{1} << 30;

/// Tells the format by the content, and refuses an image that is past the limits or too large for its file.
ImageHeader read_image_header(ImageFile& file);

/// Also refuses a file that is cut short. Of most files it reads only the two ends.
ImageHeader check_image(ImageFile& file);

struct DecodedImage {
  /// uint8 [3, H, W] in the order H, W, C, as it is stored.
  Tensor pixels;
  int orientation;
};

DecodedImage decode_image(ImageFile& file);

}  // namespace wick::data
