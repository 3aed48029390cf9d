// TIFF. As in Pillow, the first page is read, and is always turned upright.
#include "wick/data/images/exif.h"
#include "wick/data/images/format.h"
#include "wick/data/images/tiff_page.h"

namespace wick::data {
namespace {

using Colours = TiffLayout::Colours;

ImageHeader read_header(ImageFile& file) {
  const TiffPage page(file);
  const TiffLayout& layout = page.layout();
  const bool swaps = swaps_sides(layout.orientation);
  return {.height = swaps ? layout.width : layout.height,
          .width = swaps ? layout.height : layout.width,
          .is_16_bit = layout.bits > 8 && layout.colours != Colours::palette};
}

/// Calls `put` with each pixel's samples, and the place of its first byte in the upright RGB image.
template <class Put>
void for_each_pixel(TiffPage& page, const ImageHeader& header, const Put& put) {
  const TiffLayout& layout = page.layout();
  // The two quarter turns undo each other, and every other orientation undoes itself.
  const int undoing = layout.orientation == 6 ? 8 : layout.orientation == 8 ? 6 : layout.orientation;
  const PixelWalk walk = upright_walk(header.height, header.width, undoing);
  page.read([&](int64_t y, int64_t x, std::span<const uint16_t> samples) {
    int64_t at = walk.corner + y * walk.down + x * walk.right;
    for (size_t i = 0; i < samples.size(); i += layout.channels, at += walk.right) put(&samples[i], at);
  });
}

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  TiffPage page(file);
  const TiffLayout layout = page.layout();
  const int top = (1 << layout.bits) - 1;
  if (header.is_16_bit) canvas.white_level = std::min<int64_t>(canvas.white_level, top);
  const auto to_byte = [&](int sample) {
    return layout.bits >= 8 ? sample >> (layout.bits - 8) : sample * 255 / top;
  };
  for_each_pixel(page, header, [&](const uint16_t* pixel, int64_t at) {
    const int alpha = layout.has_alpha ? to_byte(pixel[layout.channels - 1]) : 255;
    const auto level = [&](int sample) {
      return header.is_16_bit ? canvas.narrowed(sample, alpha > 0 || canvas.drop_alpha) : to_byte(sample);
    };
    const auto colour = [&](int c) -> int {
      switch (layout.colours) {
        case Colours::grey: return level(pixel[0]);
        case Colours::inverted_grey: return level(top - pixel[0]);
        case Colours::palette: return layout.palette[c][pixel[0]] >> 8;
        case Colours::cmyk: return composite(level(top - pixel[c]), to_byte(top - pixel[3]), 0);
        case Colours::rgb: break;
      }
      return level(pixel[c]);
    };
    for (int c = 0; c < 3; ++c)
      canvas.rgb[at + c] =
          layout.has_alpha ? canvas.shown(colour(c), alpha, layout.is_premultiplied) : colour(c);
  });
}

void decode_labels(ImageFile& file, const ImageHeader& header, int64_t* labels) {
  TiffPage page(file);
  const int colours = page.layout().channels >= 3 ? 3 : 1;
  for_each_pixel(page, header,
                 [&](const uint16_t* pixel, int64_t at) { labels[at / 3] = label_of(file, pixel, colours); });
}

}  // namespace

const ImageFormat tiff_format = {read_header, nullptr, decode, decode_labels};

}  // namespace wick::data
