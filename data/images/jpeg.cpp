// JPEG, through libjpeg-turbo with the settings that Pillow uses.
#include "wick/data/images/jpeg.h"

#include <csetjmp>
#include <cstdio>
#include <vector>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>
// And jerror.h numbers its messages by the version that jpeglib.h states.
#include <jerror.h>

#include "wick/data/images/exif.h"

namespace wick::data {
namespace {

constexpr std::string_view end_of_image = "\xFF\xD9";
constexpr std::string_view xmp_prefix = "http://ns.adobe.com/xap/1.0/";
constexpr uint8_t start_of_scan = 0xDA;
constexpr uint8_t app1 = JPEG_APP0 + 1;
/// Encoders write about ten scans. Each can cost a pass over the image, however few its bytes.
constexpr int most_scans = 500;

bool is_frame(uint8_t marker) { return marker >> 4 == 0xC && (marker == 0xC0 || marker % 4 != 0); }
bool has_length(uint8_t marker) { return marker > 1 && (marker < JPEG_RST0 || marker > JPEG_EOI); }

void read_frame(ImageFile& file, uint8_t marker, int64_t at, ImageHeader& header) {
  if (marker % 8 > 2) file.refuse("it is a lossless or hierarchical JPEG; convert it to PNG");
  if (file.byte(at) != 8)
    file.refuse("it is a {}-bit JPEG, not an 8-bit one; convert it to PNG", file.byte(at));
  header.height = file.big_endian(at + 1, 2);
  header.width = file.big_endian(at + 3, 2);
  // Huffman coding takes a bit or more for each 8 x 8 block, which subsampling can stretch over four.
  const bool is_huffman = marker < 0xC8;
  if (is_huffman) header.least_bytes = static_cast<double>(header.height * header.width) / (8 * 64 * 4);
}

/// Finds markers as libjpeg does, passing over stray bytes, but reads only the segments that it needs.
ImageHeader read_header(ImageFile& file) {
  ImageHeader header;
  StatedOrientation stated;
  bool saw_exif = false;
  for (int64_t at = 2;;) {
    while (file.byte(at) != 0xFF) ++at;
    while (file.byte(at) == 0xFF) ++at;
    const uint8_t marker = file.byte(at++);
    if (!has_length(marker)) continue;
    const int64_t length = std::max<int64_t>(file.big_endian(at, 2), 2);
    if (is_frame(marker)) read_frame(file, marker, at + 2, header);
    if (marker == app1 && !saw_exif && file.up_to(at + 2, exif_prefix.size()) == exif_prefix) {
      saw_exif = true;
      stated.exif = exif_orientation(file.bytes(at + 2, length - 2));
    }
    if (marker == app1 && file.up_to(at + 2, xmp_prefix.size()) == xmp_prefix)
      stated.xmp = xmp_orientation(file.bytes(at + 2, length - 2));
    at += length;
    if (marker == start_of_scan) {
      header.orientation = stated.value();
      header.pixels_at = at;
      return header;
    }
  }
}

bool has_its_end(ImageFile& file, const ImageHeader& header) {
  return file.has_after(header.pixels_at, end_of_image);
}

/// libjpeg gives CMYK as Adobe stores it, where 255 is no ink.
void inks_to_rgb(const uint8_t* inks, int64_t count, uint8_t* rgb) {
  for (int64_t i = 0; i < count; ++i, inks += 4, rgb += 3) {
    for (int c = 0; c < 3; ++c) rgb[c] = (inks[c] * inks[3] + 127) / 255;
  }
}

/// Each file gets its own: libjpeg would lend the last file's Huffman tables to a file that relies on the
/// standard ones. It reports errors by longjmp, so no function below run() has a local with a destructor.
class Decoder {
 public:
  explicit Decoder(ImageFile& file) : file_(file) {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = stop;
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level >= 0) return;
      ++info->err->num_warnings;
      if (loses_pixels(info->err->msg_code)) stop(info);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (of(info).has_too_many_scans()) stop(info);
    };
  }
  ~Decoder() { jpeg_destroy_decompress(&info_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  void run(const ImageHeader& header, uint8_t* rgb) {
    if (setjmp(escape_) != 0) refuse();
    start(header);
    jpeg_start_decompress(&info_);
    read_rows(rgb);
  }

  bool is_plain(const ImageHeader& header) {
    if (setjmp(escape_) != 0) refuse();
    start(header);
    if (!has_plain_header()) return false;
    // Every code is still read, but a block yields only its mean brightness.
    info_.scale_denom = DCTSIZE;
    info_.out_color_space = JCS_GRAYSCALE;
    jpeg_start_decompress(&info_);
    row_.resize(info_.output_width);
    for (uint8_t* row = row_.data(); info_.output_scanline < info_.output_height;)
      jpeg_read_scanlines(&info_, &row, 1);
    return errors_.num_warnings == 0;
  }

 private:
  static Decoder& of(j_common_ptr info) { return *static_cast<Decoder*>(info->client_data); }
  [[noreturn]] static void stop(j_common_ptr info) { std::longjmp(of(info).escape_, 1); }

  /// The other warnings are about stray bytes and odd header fields.
  static bool loses_pixels(int warning) {
    return warning == JWRN_JPEG_EOF || warning == JWRN_HIT_MARKER || warning == JWRN_HUFF_BAD_CODE ||
           warning == JWRN_MUST_RESYNC;
  }
  bool has_too_many_scans() const { return info_.input_scan_number > most_scans; }

  [[noreturn]] void refuse() {
    if (has_too_many_scans()) file_.refuse("it has more than {} scans, which is the limit", most_scans);
    if (errors_.msg_code == JWRN_JPEG_EOF) file_.refuse_as_cut();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    file_.refuse("it is a damaged JPEG ({})", message.data());
  }

  void start(const ImageHeader& header) {
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, unsigned_data(file_.whole()), file_.size());
    while (jpeg_read_header(&info_, FALSE) == JPEG_HEADER_TABLES_ONLY) {
    }
    if (info_.image_height != header.height || info_.image_width != header.width)
      file_.refuse("it is a damaged JPEG (it states two sizes)");
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    info_.progress = &progress_;
  }

  bool has_plain_header() const {
    const bool is_grey = info_.jpeg_color_space == JCS_GRAYSCALE;
    for (int c = 0; c < info_.num_components; ++c) {
      const int most = c == 0 && !is_grey ? 2 : 1;
      if (info_.comp_info[c].h_samp_factor > most || info_.comp_info[c].v_samp_factor > most) return false;
    }
    return (is_grey || info_.jpeg_color_space == JCS_YCbCr) && info_.arith_code == FALSE &&
           info_.dc_huff_tbl_ptrs[0] != nullptr;
  }

  void read_rows(uint8_t* rgb) {
    const int64_t width = info_.output_width;
    // To an aligned row, libjpeg's vector code writes past the cache and waits for memory. That costs more
    // than a copy from an odd address.
    row_.resize(1 + width * info_.output_components);
    for (uint8_t* row = row_.data() + 1; info_.output_scanline < info_.output_height; rgb += width * 3) {
      jpeg_read_scanlines(&info_, &row, 1);
      if (info_.out_color_space == JCS_CMYK) {
        inks_to_rgb(row, width, rgb);
      } else {
        std::memcpy(rgb, row, width * 3);
      }
    }
  }

  ImageFile& file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::vector<uint8_t> row_;
};

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  Decoder(file).run(header, canvas.rgb);
}

}  // namespace

bool is_plain_jpeg(ImageFile& file, const ImageHeader& header) { return Decoder(file).is_plain(header); }

const ImageFormat jpeg_format = {read_header, has_its_end, decode};

}  // namespace wick::data
