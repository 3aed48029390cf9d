// What each image format implements. Every function throws, naming the file, if it cannot go on.
#pragma once

#include <array>
#include <cstring>

#include "wick/data/images/image_file.h"

namespace wick::data {

struct ImageHeader {
  int64_t height = 0;
  int64_t width = 0;
  /// EXIF's number, from 1 (upright) to 8.
  int orientation = 1;
  /// Where the coded pixels begin.
  int64_t pixels_at = 0;
  /// No file of this kind and size can be shorter.
  double least_bytes = 0;
  /// Whether a sample takes two bytes, so that the white level applies.
  bool is_16_bit = false;
};

/// Where a decoder puts its pixels, and how.
struct Canvas {
  /// Height x width x 3 bytes.
  uint8_t* rgb;
  bool drop_alpha;
  /// The decoder lowers it to the white that a file states.
  int64_t white_level;
  /// The grey that shows through transparent pixels.
  uint8_t background = 255;
  /// The decoder raises it to the largest 16-bit sample that shows.
  int64_t largest = 0;
};

/// As Pillow's alpha_composite rounds it.
inline uint8_t composite(int value, int alpha, int background) {
  return (value * alpha + background * (255 - alpha) + 127) / 255;
}

struct ImageFormat {
  ImageHeader (*header)(ImageFile& file);
  /// Whether the file ends as a whole one does. If not, only decoding can tell. It is null if header() can.
  bool (*has_its_end)(ImageFile& file, const ImageHeader& header);
  /// Fills the canvas. The file is in memory, and its header is within the limits.
  void (*decode)(ImageFile& file, const ImageHeader& header, Canvas& canvas);
};

extern const ImageFormat bmp_format;
extern const ImageFormat gif_format;
extern const ImageFormat jpeg_format;
extern const ImageFormat png_format;
extern const ImageFormat pnm_format;
extern const ImageFormat webp_format;

/// As in Pillow, an index that the file gives no colour is black.
struct Palette {
  std::array<std::array<uint8_t, 3>, 256> colours{};

  void paint(uint8_t index, uint8_t* pixel) const { std::memcpy(pixel, colours[index].data(), 3); }
};

}  // namespace wick::data
