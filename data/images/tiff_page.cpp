#include "wick/data/images/tiff_page.h"

#include <tiffio.h>

#include <cstdio>
#include <cstring>
#include <vector>

#include "wick/base/deferred.h"
#include "wick/data/images/decode.h"

namespace wick::data {
namespace {

void* find_in_libtiff(const char* name) {
  return io::find_function({"libtiff", "libtiff.so.6", "a TIFF image"}, name);
}

WICK_DEFER_TO(find_in_libtiff, TIFFClientOpenExt)
WICK_DEFER_TO(find_in_libtiff, TIFFClose)
WICK_DEFER_TO(find_in_libtiff, TIFFGetStrileByteCount)
WICK_DEFER_TO(find_in_libtiff, TIFFGetStrileOffset)
WICK_DEFER_TO(find_in_libtiff, TIFFIsTiled)
WICK_DEFER_TO(find_in_libtiff, TIFFNumberOfStrips)
WICK_DEFER_TO(find_in_libtiff, TIFFNumberOfTiles)
WICK_DEFER_TO(find_in_libtiff, TIFFOpenOptionsAlloc)
WICK_DEFER_TO(find_in_libtiff, TIFFOpenOptionsFree)
WICK_DEFER_TO(find_in_libtiff, TIFFOpenOptionsSetErrorHandlerExtR)
WICK_DEFER_TO(find_in_libtiff, TIFFOpenOptionsSetMaxSingleMemAlloc)
WICK_DEFER_TO(find_in_libtiff, TIFFOpenOptionsSetWarningHandlerExtR)
WICK_DEFER_TO(find_in_libtiff, TIFFReadEncodedStrip)
WICK_DEFER_TO(find_in_libtiff, TIFFReadEncodedTile)
WICK_DEFER_TO(find_in_libtiff, TIFFVGetFieldDefaulted)
WICK_DEFER_TO(find_in_libtiff, TIFFVSetField)

using Colours = TiffLayout::Colours;

/// libtiff takes a tag's values, or the places for them, as a list of arguments.
bool with_tag(int (*function)(TIFF*, uint32_t, va_list), TIFF* tiff, uint32_t tag, ...) {
  va_list arguments;
  va_start(arguments, tag);
  const int result = function(tiff, tag, arguments);
  va_end(arguments);
  return result != 0;
}

FileStream& stream_of(thandle_t data) { return *static_cast<FileStream*>(data); }

tmsize_t read_stream(thandle_t data, void* destination, tmsize_t count) {
  return stream_of(data).read(destination, count) ? count : 0;
}

toff_t seek_stream(thandle_t data, toff_t offset, int origin) {
  FileStream& stream = stream_of(data);
  offset += origin == SEEK_END ? stream.file.size() : origin == SEEK_CUR ? stream.position : 0;
  stream.position = static_cast<int64_t>(offset);
  return offset;
}

/// Spreads `count` samples over every `step`th place. libtiff has put those of 16 bits in the host's order,
/// and all others have their top bit first.
void unpack(const uint8_t* row, int bits, int64_t count, int64_t step, uint16_t* samples) {
  if (bits == 8) {
    for (int64_t i = 0; i < count; ++i) samples[i * step] = row[i];
  } else if (bits == 16) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(samples + i * step, row + 2 * i, 2);
  } else {
    uint32_t window = 0;
    for (int64_t i = 0, held = 0; i < count; ++i) {
      for (; held < bits; held += 8) window = window << 8 | *row++;
      held -= bits;
      samples[i * step] = window >> held & ((1U << bits) - 1);
    }
  }
}

}  // namespace

template <class T>
T TiffPage::field(uint32_t tag) const {
  T value = 0;
  with_tag(TIFFVGetFieldDefaulted, tiff_.get(), tag, &value);
  return value;
}

TiffPage::TiffPage(ImageFile& file) : stream_{file}, tiff_(nullptr, TIFFClose) {
  open();
  // A camera's raw file is a TIFF whose first page is a thumbnail.
  if ((field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0)
    file.refuse(
        "it is a TIFF that begins with a preview, as a camera's raw file does; convert it to PNG or JPEG");
  layout_ = {.height = field<uint32_t>(TIFFTAG_IMAGELENGTH),
             .width = field<uint32_t>(TIFFTAG_IMAGEWIDTH),
             .orientation = std::clamp<int>(field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8),
             .bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE),
             .channels = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)};
  const auto kind = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_unsigned = kind == SAMPLEFORMAT_UINT || kind == SAMPLEFORMAT_VOID;
  if (!is_unsigned || layout_.bits < 1 || layout_.bits > 16) {
    file.refuse("it is a TIFF of {}-bit {} samples; convert it to 8 or 16 bits, unsigned", layout_.bits,
                is_unsigned                ? "unsigned"
                : kind == SAMPLEFORMAT_INT ? "signed"
                                           : "floating-point");
  }
  read_colours();

  TIFF* const tiff = tiff_.get();
  const uint64_t size = file.size();
  const uint32_t blocks = TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  for (uint32_t i = 0; i < blocks; ++i) {
    const uint64_t bytes = TIFFGetStrileByteCount(tiff, i);
    if (bytes == 0) file.refuse("it is a damaged TIFF (a part of its pixels is missing)");
    if (bytes > size || TIFFGetStrileOffset(tiff, i) > size - bytes) file.refuse_as_cut();
  }
}

void TiffPage::open() {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  const auto keep_first = [](TIFF*, void* data, const char*, const char* format, va_list arguments) {
    auto& message = *static_cast<decltype(message_)*>(data);
    if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  };
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_first, &message_);
  // Cameras and microscopes add tags of their own, each of which draws a warning.
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), most_image_file_bytes);
  tiff_.reset(TIFFClientOpenExt(
      "TIFF", "rm", &stream_, read_stream, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; },
      seek_stream, [](thandle_t) { return 0; },
      [](thandle_t data) -> toff_t { return stream_of(data).file.size(); }, nullptr, nullptr, options.get()));
  // libtiff passes over a tag that lies beyond the end, though it may say what the samples mean.
  stream_.check();
  if (tiff_ == nullptr) refuse_as_damaged();
}

void TiffPage::read_colours() {
  TIFF* const tiff = tiff_.get();
  uint16_t meaning = 0;
  if (!with_tag(TIFFVGetFieldDefaulted, tiff, TIFFTAG_PHOTOMETRIC, &meaning))
    stream_.file.refuse("it is a TIFF that does not say what its colours are; convert it to PNG or JPEG");
  if (meaning == PHOTOMETRIC_YCBCR && field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
      field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG &&
      with_tag(TIFFVSetField, tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
    meaning = PHOTOMETRIC_RGB;
  switch (meaning) {
    case PHOTOMETRIC_MINISBLACK: layout_.colours = Colours::grey; break;
    case PHOTOMETRIC_MINISWHITE: layout_.colours = Colours::inverted_grey; break;
    case PHOTOMETRIC_PALETTE: layout_.colours = Colours::palette; break;
    case PHOTOMETRIC_RGB: layout_.colours = Colours::rgb; break;
    case PHOTOMETRIC_SEPARATED: layout_.colours = Colours::cmyk; break;
    default:
      stream_.file.refuse("it is a TIFF in the colour space {}, such as Lab or YCbCr; convert it to RGB",
                          meaning);
  }
  auto& [reds, greens, blues] = layout_.palette;
  if (layout_.colours == Colours::palette &&
      !with_tag(TIFFVGetFieldDefaulted, tiff, TIFFTAG_COLORMAP, &reds, &greens, &blues))
    refuse_as_damaged();

  uint16_t extra_count = 0;
  const uint16_t* extras = nullptr;
  with_tag(TIFFVGetFieldDefaulted, tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
  layout_.has_alpha = extra_count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
  layout_.is_premultiplied = layout_.has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
  const int colours = layout_.colours == Colours::rgb ? 3 : layout_.colours == Colours::cmyk ? 4 : 1;
  // RGB may be padded to four samples. Any other band is data, which must not be dropped unnoticed.
  if (layout_.channels != colours + (layout_.has_alpha ? 1 : 0) && !(colours == 3 && layout_.channels == 4)) {
    stream_.file.refuse(
        "it is a TIFF of {} bands, which are not marked as colours or alpha; convert it to grey or RGB",
        layout_.channels);
  }
}

// A strip is read as a tile that is as wide as the page. The planes' blocks follow one plane after another.
void TiffPage::read(const Visit& visit) {
  TIFF* const tiff = tiff_.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const int64_t width = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : layout_.width;
  const int64_t height = is_tiled ? field<uint32_t>(TIFFTAG_TILELENGTH)
                                  : std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), layout_.height);
  if (std::min(height, width) < 1 || std::max(height, width) > longest_side + 1 ||
      height * width > most_pixels)
    stream_.file.refuse("it is a damaged TIFF (its tiles are {} pixels high and {} wide)", height, width);
  const int64_t planes =
      field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? layout_.channels : 1;
  const int64_t row_bytes = (width * layout_.channels / planes * layout_.bits + 7) / 8;
  const int64_t blocks_in_a_plane = (is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff)) / planes;
  const auto bytes = std::make_unique_for_overwrite<uint8_t[]>(planes * height * row_bytes);
  std::vector<uint16_t> samples;

  int64_t block = 0;
  for (int64_t top = 0; top < layout_.height; top += height) {
    for (int64_t left = 0; left < layout_.width; left += width, ++block) {
      const int64_t rows = std::min(height, layout_.height - top);
      for (int64_t plane = 0; plane < planes; ++plane) {
        message_[0] = '\0';
        const tmsize_t got = (is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
            tiff, plane * blocks_in_a_plane + block, &bytes[plane * height * row_bytes], height * row_bytes);
        if (got < rows * row_bytes) refuse_as_damaged();
      }
      samples.resize(std::min(width, layout_.width - left) * layout_.channels);
      for (int64_t y = 0; y < rows; ++y) {
        for (int64_t plane = 0; plane < planes; ++plane) {
          unpack(&bytes[(plane * height + y) * row_bytes], layout_.bits, std::ssize(samples) / planes, planes,
                 &samples[plane]);
        }
        visit(top + y, left, samples);
      }
    }
  }
}

void TiffPage::refuse_as_damaged() const {
  stream_.check();
  stream_.file.refuse("it is a TIFF that libtiff cannot read ({})", io::quote(message_.data()));
}

}  // namespace wick::data
