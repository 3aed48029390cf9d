// Binary PGM and PPM: "P5" or "P6", the width, the height and the value of white as text, then the samples.
#include <cmath>

#include "wick/data/images/format.h"

namespace wick::data {
namespace {

struct Layout {
  ImageHeader header;
  int64_t channels = 0;
  int64_t white = 0;

  int64_t sample_bytes() const { return white > 255 ? 2 : 1; }
};

bool is_space(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

/// Reads a number, and the one space that ends it.
int64_t read_number(ImageFile& file, int64_t& at) {
  constexpr int most_digits = 10;
  int64_t value = 0;
  for (int digits = 0;;) {
    uint8_t byte = file.byte(at++);
    if (byte == '#') {
      while (byte != '\n' && byte != '\r') byte = file.byte(at++);
    } else if (is_space(byte)) {
      if (digits > 0) return value;
    } else if (byte < '0' || byte > '9' || ++digits > most_digits) {
      file.refuse("it is a damaged PPM or PGM (byte {} is not part of a number)", at - 1);
    } else {
      value = value * 10 + (byte - '0');
    }
  }
}

Layout read_layout(ImageFile& file) {
  Layout layout{.header = {.pixels_at = 2}, .channels = file.byte(1) == '6' ? 3 : 1};
  ImageHeader& header = layout.header;
  header.width = read_number(file, header.pixels_at);
  header.height = read_number(file, header.pixels_at);
  layout.white = read_number(file, header.pixels_at);
  if (layout.white < 1 || layout.white > 65535)
    file.refuse("it is a damaged PPM or PGM (its white is {})", layout.white);
  header.is_16_bit = layout.sample_bytes() == 2;
  const int64_t row_bytes = header.width * layout.channels * layout.sample_bytes();
  header.least_bytes = static_cast<double>(header.pixels_at) +
                       static_cast<double>(header.height) * static_cast<double>(row_bytes);
  return layout;
}

ImageHeader read_header(ImageFile& file) { return read_layout(file).header; }

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  const Layout layout = read_layout(file);
  if (header.is_16_bit) canvas.white_level = std::min(layout.white, canvas.white_level);
  const int64_t white = header.is_16_bit ? canvas.white_level : layout.white;
  const int64_t count = header.height * header.width * layout.channels;
  const uint8_t* samples = unsigned_data(file.bytes(header.pixels_at, count * layout.sample_bytes()));
  uint8_t* rgb = canvas.rgb;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t sample = header.is_16_bit ? samples[2 * i] * 256 + samples[2 * i + 1] : samples[i];
    if (header.is_16_bit) canvas.largest = std::max(canvas.largest, sample);
    auto value = static_cast<double>(sample);
    if (white != 255) value = std::nearbyint(value / static_cast<double>(white) * 255);
    rgb = std::fill_n(rgb, 3 / layout.channels, static_cast<uint8_t>(std::min(value, 255.0)));
  }
}

}  // namespace

const ImageFormat pnm_format = {read_header, nullptr, decode};

}  // namespace wick::data
