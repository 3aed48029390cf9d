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

/// As Pillow's alpha_composite rounds it.
inline uint8_t composite(int value, int alpha, int background) {
  return (value * alpha + background * (255 - alpha) + 127) / 255;
}

/// Where a decoder puts its pixels, and how.
struct Canvas {
  /// A 16-bit sample in 8 bits. At a white level of 2^k - 1, those are the top 8 of k.
  uint8_t narrowed(uint32_t sample, bool shows) {
    const auto white = static_cast<uint32_t>(white_level);
    if (shows) largest = std::max<int64_t>(largest, sample);
    return sample >= white ? 255 : sample * 256 / (white + 1);
  }

  /// What becomes of a value under this alpha, by which it may have been multiplied already.
  uint8_t shown(int value, int alpha, bool is_premultiplied) const {
    if (is_premultiplied) value = alpha == 0 ? 0 : std::min(value * 255 / alpha, 255);
    return drop_alpha ? value : composite(value, alpha, background);
  }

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

/// The label of a mask's pixel, which has one sample or three equal ones.
inline int64_t label_of(const ImageFile& file, const uint16_t* pixel, int samples) {
  if (samples == 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2])) {
    file.refuse(
        "it holds colours, such as ({}, {}, {}), and no labels; take it with read_image, and give each "
        "colour its label",
        pixel[0], pixel[1], pixel[2]);
  }
  return pixel[0];
}

struct ImageFormat {
  ImageHeader (*header)(ImageFile& file);
  /// Whether the file ends as a whole one does. If not, only decoding can tell. It is null if header() can.
  bool (*has_its_end)(ImageFile& file, const ImageHeader& header);
  /// Fills the canvas. The file is in memory, and its header is within the limits.
  void (*decode)(ImageFile& file, const ImageHeader& header, Canvas& canvas);
  /// The same for height x width labels. It is null if the format is not one for masks.
  void (*decode_labels)(ImageFile& file, const ImageHeader& header, int64_t* labels) = nullptr;
};

extern const ImageFormat bmp_format;
extern const ImageFormat gif_format;
extern const ImageFormat heif_format;
extern const ImageFormat jpeg_format;
extern const ImageFormat png_format;
extern const ImageFormat pnm_format;
extern const ImageFormat tiff_format;
extern const ImageFormat webp_format;

/// As in Pillow, an index that the file gives no colour is black.
struct Palette {
  std::array<std::array<uint8_t, 3>, 256> colours{};

  void paint(uint8_t index, uint8_t* pixel) const { std::memcpy(pixel, colours[index].data(), 3); }
};

}  // namespace wick::data
