// BMP: palettes of 1, 4 and 8 bits, plain or run-length coded, and colours of 16, 24 and 32 bits.
#include <cstdlib>

#include "wick/data/images/format.h"

namespace wick::data {
namespace {

enum Compression : uint8_t { plain, runs_of_8_bits, runs_of_4_bits, bit_fields };

struct Layout {
  ImageHeader header;
  bool is_top_down = false;
  int64_t bits = 0;
  int64_t compression = plain;
  std::array<uint32_t, 3> masks = {0xFF0000, 0xFF00, 0xFF};
  uint32_t alpha_mask = 0;
  Palette palette{};

  bool has_runs() const { return compression == runs_of_8_bits || compression == runs_of_4_bits; }
  int64_t row_bytes() const { return (header.width * bits + 31) / 32 * 4; }
  /// Where the row that is stored `y`th goes.
  uint8_t* row(uint8_t* rgb, int64_t y) const {
    return rgb + (is_top_down ? y : header.height - 1 - y) * header.width * 3;
  }
};

bool is_readable(int64_t bits, int64_t compression) {
  if (bits == 16 || bits == 24 || bits == 32) return compression == plain || compression == bit_fields;
  if (bits == 8) return compression == plain || compression == runs_of_8_bits;
  if (bits == 4) return compression == plain || compression == runs_of_4_bits;
  return bits == 1 && compression == plain;
}

void read_masks(ImageFile& file, int64_t info_bytes, Layout& layout) {
  if (layout.bits == 16) layout.masks = {0x7C00, 0x3E0, 0x1F};
  if (layout.compression != bit_fields) return;
  if (file.bytes(54, 12) == std::string(12, '\0')) {
    // Pillow takes this for the usual order, with alpha in the top byte.
    layout.alpha_mask = 0xFF000000;
    return;
  }
  if (info_bytes >= 56) layout.alpha_mask = file.little_endian(66, 4);
  for (int64_t c = 0; c < 3; ++c) {
    layout.masks[c] = file.little_endian(54 + c * 4, 4);
    if (layout.masks[c] == 0) file.refuse("it is a damaged BMP (a colour has no bits)");
  }
}

Layout read_layout(ImageFile& file) {
  const int64_t info_bytes = file.little_endian(14, 4);
  const bool is_os2 = info_bytes == 12;
  if (!is_os2 && (info_bytes < 40 || info_bytes > 124))
    file.refuse("it is a BMP with an unknown header of {} bytes; convert it to PNG", info_bytes);

  Layout layout;
  ImageHeader& header = layout.header;
  header.width = file.little_endian(18, is_os2 ? 2 : 4);
  const int64_t height = is_os2 ? file.little_endian(20, 2) : static_cast<int32_t>(file.little_endian(22, 4));
  header.height = std::abs(height);
  layout.is_top_down = height < 0;
  layout.bits = file.little_endian(is_os2 ? 24 : 28, 2);
  if (!is_os2) layout.compression = file.little_endian(30, 4);
  if (!is_readable(layout.bits, layout.compression)) {
    file.refuse("it is a BMP of {} bits with compression {}, which Wick cannot read; convert it to PNG",
                layout.bits, layout.compression);
  }

  const int64_t table_at = 14 + info_bytes;
  int64_t table_bytes = layout.compression == bit_fields && info_bytes == 40 ? 12 : 0;
  if (layout.bits <= 8) {
    const int64_t stated = is_os2 ? 0 : file.little_endian(46, 4);
    const int64_t colours = stated != 0 ? stated : int64_t{1} << layout.bits;
    const int64_t entry_bytes = is_os2 ? 3 : 4;
    for (int64_t i = 0;
         i < std::min<int64_t>(colours, 256) && table_at + (i + 1) * entry_bytes <= file.size(); ++i) {
      const uint8_t* bgr = unsigned_data(file.bytes(table_at + i * entry_bytes, 3));
      layout.palette.colours[i] = {bgr[2], bgr[1], bgr[0]};
    }
    table_bytes = colours * entry_bytes;
  } else {
    read_masks(file, info_bytes, layout);
  }

  // Some writers leave the offset out, or forget the table in it.
  header.pixels_at = file.little_endian(10, 4);
  if (header.pixels_at <= table_at) header.pixels_at = table_at + table_bytes;
  header.least_bytes = static_cast<double>(header.pixels_at);
  if (!layout.has_runs()) {
    // The last row may lack its padding.
    const int64_t last_row_bytes = (header.width * layout.bits + 7) / 8;
    header.least_bytes += static_cast<double>(header.height - 1) * static_cast<double>(layout.row_bytes()) +
                          static_cast<double>(last_row_bytes);
  }
  return layout;
}

/// The `x`th of the indices that are packed from the top of each byte.
uint8_t index_at(const uint8_t* packed, int64_t x, int64_t bits) {
  return packed[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
}

void read_row(const Layout& layout, std::string_view stored, uint8_t* out) {
  const int64_t step = layout.bits / 8;
  for (int64_t x = 0; x < layout.header.width; ++x, out += 3) {
    if (layout.bits <= 8) {
      layout.palette.paint(index_at(unsigned_data(stored), x, layout.bits), out);
    } else if (layout.bits == 24) {
      for (int c = 0; c < 3; ++c) out[c] = stored[x * 3 + 2 - c];
    } else {
      const int64_t pixel = little_endian(stored.substr(x * step, step));
      for (int c = 0; c < 3; ++c) out[c] = (pixel & layout.masks[c]) * 255 / layout.masks[c];
    }
  }
}

/// Many writers declare an alpha channel and leave it all 0. As in browsers, such an image is opaque.
void blend(ImageFile& file, const Layout& layout, const Canvas& canvas) {
  const ImageHeader& header = layout.header;
  const int64_t step = layout.bits / 8;
  const auto alpha_at = [&](int64_t y, int64_t x) {
    const int64_t pixel = file.little_endian(header.pixels_at + y * layout.row_bytes() + x * step, step);
    return static_cast<int>((pixel & layout.alpha_mask) * 255 / layout.alpha_mask);
  };
  bool shows = false;
  for (int64_t i = 0; i < header.height * header.width && !shows; ++i)
    shows = alpha_at(i / header.width, i % header.width) > 0;
  if (!shows) return;
  for (int64_t y = 0; y < header.height; ++y) {
    uint8_t* out = layout.row(canvas.rgb, y);
    for (int64_t x = 0; x < header.width; ++x, out += 3) {
      const int alpha = alpha_at(y, x);
      for (int c = 0; c < 3; ++c) out[c] = composite(out[c], alpha, canvas.background);
    }
  }
}

/// Pixels that the runs pass over get the first colour.
void read_runs(ImageFile& file, const Layout& layout, uint8_t* rgb) {
  enum Escape : uint8_t { end_of_row, end_of_image, jump };
  const ImageHeader& header = layout.header;
  for (int64_t i = 0; i < header.height * header.width; ++i) layout.palette.paint(0, rgb + i * 3);

  int64_t at = header.pixels_at;
  for (int64_t x = 0, y = 0; y < header.height && (y < header.height - 1 || x < header.width);) {
    const auto put = [&](uint8_t index) {
      if (x < header.width) layout.palette.paint(index, layout.row(rgb, y) + x++ * 3);
    };
    const uint8_t count = file.byte(at++);
    const uint8_t value = file.byte(at++);
    if (count > 0) {
      for (int i = 0; i < count; ++i) put(index_at(&value, i % (8 / layout.bits), layout.bits));
    } else if (value == end_of_image) {
      return;
    } else if (value == end_of_row) {
      x = 0;
      ++y;
    } else if (value == jump) {
      x += file.byte(at++);
      y += file.byte(at++);
    } else {
      const int64_t length = (value * layout.bits + 7) / 8;
      const uint8_t* packed = unsigned_data(file.bytes(at, length));
      for (int i = 0; i < value; ++i) put(index_at(packed, i, layout.bits));
      at += length + length % 2;
    }
  }
}

ImageHeader read_header(ImageFile& file) { return read_layout(file).header; }

bool has_its_end(ImageFile& file, const ImageHeader& /*header*/) { return !read_layout(file).has_runs(); }

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  const Layout layout = read_layout(file);
  if (layout.has_runs()) return read_runs(file, layout, canvas.rgb);
  for (int64_t y = 0; y < header.height; ++y)
    read_row(layout, file.up_to(header.pixels_at + y * layout.row_bytes(), layout.row_bytes()),
             layout.row(canvas.rgb, y));
  if (layout.alpha_mask != 0 && !canvas.drop_alpha) blend(file, layout, canvas);
}

}  // namespace

const ImageFormat bmp_format = {read_header, has_its_end, decode};

}  // namespace wick::data
