// Checking and decoding an image file of any format that Wick reads.
#pragma once

#include <optional>

#include "wick/data/images/format.h"
#include "wick/data/read_image.h"

namespace wick::data {

/// The largest photos of phones have 200 million.
inline constexpr int64_t most_pixels = 250'000'000;
inline constexpr int64_t longest_side = 65'535;
inline constexpr int64_t most_image_file_bytes = int64_t{1} << 30;
inline constexpr int64_t full_white_level = 65'535;

/// Tells the format by the content, and refuses an image that is past the limits or too large for its file.
ImageHeader read_image_header(ImageFile& file);

/// Reads the header, and also refuses a file that is cut short. Of most files it reads only the two ends.
ImageHeader check_image(ImageFile& file);

struct DecodedImage {
  /// uint8 [3, H, W] in the order H, W, C, as it is stored.
  Tensor pixels;
  ImageHeader header;
  /// The largest sample, if samples have 16 bits.
  int64_t largest = 0;
  /// The white level that was asked for, or a lower one that the file states.
  int64_t white_level = full_white_level;
};

DecodedImage decode_image(ImageFile& file, bool drop_alpha = false, int64_t white_level = full_white_level);

/// Whether the ways in which these options differ leave this file's pixels as they are.
bool is_read_alike(ImageFile& file, const ReadImageOptions& one, const ReadImageOptions& other);

/// The least 2^k - 1 that holds `largest`, and at least 255, so that 8-bit values stay as they are.
int64_t white_level_for(int64_t largest);
void check_white_level(std::string_view op, std::optional<int64_t> white_level);

}  // namespace wick::data
