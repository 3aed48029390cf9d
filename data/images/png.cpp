// PNG, through libpng. As in Pillow, gamma and colour profiles change nothing.
#include <png.h>

#include <cstdio>
#include <vector>

#include "wick/data/images/exif.h"
#include "wick/data/images/format.h"

namespace wick::data {
namespace {

ImageHeader read_header(ImageFile& file) {
  constexpr std::string_view xmp_chunk = "iTXtXML:com.adobe.xmp";
  constexpr double best_deflate_ratio = 1032;
  if (file.bytes(12, 4) != "IHDR") file.refuse("it is a damaged PNG (it does not begin with IHDR)");
  ImageHeader header{.height = file.big_endian(20, 4), .width = file.big_endian(16, 4)};
  const double bits = static_cast<double>(header.height) * static_cast<double>(header.width) * file.byte(24);
  header.least_bytes = bits / 8 / best_deflate_ratio;
  header.is_16_bit = file.byte(24) == 16;

  // A chunk is a length, a name, the data and a checksum.
  StatedOrientation stated;
  int64_t at = 8;
  while (file.bytes(at + 4, 4) != "IDAT") {
    const int64_t length = file.big_endian(at, 4);
    if (file.bytes(at + 4, 4) == "eXIf") stated.exif = exif_orientation(file.bytes(at + 8, length));
    if (file.up_to(at + 4, xmp_chunk.size()) == xmp_chunk)
      stated.xmp = xmp_orientation(file.bytes(at + 8, length));
    at += length + 12;
  }
  header.orientation = stated.value();
  header.pixels_at = at;
  return header;
}

bool has_its_end(ImageFile& file, const ImageHeader& header) {
  return file.has_after(header.pixels_at, "IEND\xAE\x42\x60\x82");
}

/// Turns RGBA into RGB, in place.
void blend_row(uint8_t* row, int64_t width, uint8_t background) {
  for (int64_t x = 0; x < width; ++x) {
    const uint8_t alpha = row[x * 4 + 3];
    for (int c = 0; c < 3; ++c) row[x * 3 + c] = composite(row[x * 4 + c], alpha, background);
  }
}

/// Turns RGB or RGBA of 16 bits into the same of 8, in place.
void narrow_row(uint8_t* row, int64_t width, int channels, Canvas& canvas) {
  const uint8_t* wide = row;
  for (int64_t x = 0; x < width; ++x, wide += ptrdiff_t{2} * channels) {
    const uint8_t alpha = channels == 4 ? wide[6] : 255;
    for (int64_t c = 0; c < 3; ++c) *row++ = canvas.narrowed(wide[2 * c] * 256U + wide[2 * c + 1], alpha > 0);
    if (channels == 4) *row++ = alpha;
  }
}

/// libpng reports errors by longjmp, so no function below run() has a local with a destructor.
class Decoder {
 public:
  explicit Decoder(ImageFile& file) : file_(file), rest_(file.whole()) {}
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// `target` is a Canvas, or the labels of a mask.
  template <class Target>
  void run(const ImageHeader& header, Target& target) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, const char*) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) file_.refuse("libpng could not start");
    if (setjmp(png_jmpbuf(png_)) != 0) {
      if (ran_out_) file_.refuse_as_cut();
      file_.refuse("it is a damaged PNG ({})", message_.data());
    }
    png_set_read_fn(png_, this, supply);
    // libpng then passes over every chunk that the pixels do not need, without unpacking it.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    read_pixels(header, target);
  }

 private:
  [[noreturn]] static void stop(png_structp png, const char* message) {
    auto& kept = static_cast<Decoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void supply(png_structp png, png_bytep destination, size_t count) {
    Decoder& self = *static_cast<Decoder*>(png_get_io_ptr(png));
    self.ran_out_ = count > self.rest_.size();
    if (self.ran_out_) png_longjmp(png, 1);
    self.rest_.remove_prefix(self.rest_.copy(reinterpret_cast<char*>(destination), count));
  }

  /// libpng's last step on each row. Its own blending would work in linear light, unlike a browser's.
  static void finish_row(png_structp png, png_row_infop info, png_bytep row) {
    Canvas& canvas = *static_cast<Canvas*>(png_get_user_transform_ptr(png));
    if (info->bit_depth == 16) narrow_row(row, info->width, info->channels, canvas);
    if (info->channels == 4) blend_row(row, info->width, canvas.background);
  }

  void read_pixels(const ImageHeader& header, Canvas& canvas) {
    png_set_expand(png_);
    if (canvas.drop_alpha) png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    png_set_read_user_transform_fn(png_, finish_row);
    png_set_user_transform_info(png_, &canvas, 8, 3);
    read_rows(header, header.width * 3, canvas.rgb);
  }

  void read_pixels(const ImageHeader& header, int64_t* labels) {
    const int samples = png_get_channels(png_, info_) >= 3 ? 3 : 1;
    const int64_t sample_bytes = header.is_16_bit ? 2 : 1;
    // Each sample of 1, 2 or 4 bits gets a byte, and keeps its value.
    png_set_packing(png_);
    png_set_strip_alpha(png_);
    rows_.resize(header.height * header.width * samples * sample_bytes);
    read_rows(header, header.width * samples * sample_bytes, rows_.data());
    const uint8_t* next = rows_.data();
    for (int64_t i = 0; i < header.height * header.width; ++i) {
      std::array<uint16_t, 3> pixel{};
      for (int c = 0; c < samples; ++c, next += sample_bytes)
        pixel[c] = header.is_16_bit ? next[0] * 256 + next[1] : next[0];
      labels[i] = label_of(file_, pixel.data(), samples);
    }
  }

  void read_rows(const ImageHeader& header, size_t row_bytes, uint8_t* rows) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != row_bytes) png_error(png_, "its rows have the wrong length");
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < header.height; ++y) png_read_row(png_, rows + y * row_bytes, nullptr);
    }
  }

  ImageFile& file_;
  std::string_view rest_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  bool ran_out_ = false;
  std::array<char, 200> message_{};
  std::vector<uint8_t> rows_;
};

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) { Decoder(file).run(header, canvas); }

void decode_labels(ImageFile& file, const ImageHeader& header, int64_t* labels) {
  Decoder(file).run(header, labels);
}

}  // namespace

const ImageFormat png_format = {read_header, has_its_end, decode, decode_labels};

}  // namespace wick::data
