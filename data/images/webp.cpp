// WebP, through libwebp. An animation gives its first frame.
#include <webp/decode.h>
#include <webp/demux.h>

#include "wick/data/images/exif.h"
#include "wick/data/images/format.h"

namespace wick::data {
namespace {

[[noreturn]] void refuse_as_damaged(const ImageFile& file) { file.refuse("it is a damaged WebP"); }

ImageHeader read_header(ImageFile& file) {
  const int64_t end = 8 + file.little_endian(4, 4);
  if (end > file.size()) file.refuse_as_cut();
  ImageHeader header;
  int width = 0;
  int height = 0;
  const std::string_view start = file.up_to(0, 64);
  if (WebPGetInfo(unsigned_data(start), start.size(), &width, &height) == 0) refuse_as_damaged(file);
  header.height = height;
  header.width = width;

  if (file.bytes(12, 4) != "VP8X" || (file.byte(20) & (EXIF_FLAG | XMP_FLAG)) == 0) return header;
  StatedOrientation stated;
  // A chunk is a name, a length, and the data padded to an even length.
  for (int64_t at = 12; at + 8 <= end;) {
    const int64_t length = file.little_endian(at + 4, 4);
    if (file.bytes(at, 4) == "EXIF") stated.exif = exif_orientation(file.up_to(at + 8, length));
    if (file.bytes(at, 4) == "XMP ") stated.xmp = xmp_orientation(file.up_to(at + 8, length));
    at += 8 + length + length % 2;
  }
  header.orientation = stated.value();
  return header;
}

/// Whether it could decode the frame. `corner` is its first pixel, on a canvas with rows of `stride` bytes.
bool blend_frame(const WebPIterator& frame, uint8_t* corner, int64_t stride, uint8_t background) {
  const int64_t row_bytes = int64_t{frame.width} * 4;
  const auto rgba = std::make_unique_for_overwrite<uint8_t[]>(frame.height * row_bytes);
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, rgba.get(), frame.height * row_bytes,
                         static_cast<int>(row_bytes)) == nullptr) {
    return false;
  }
  const uint8_t* pixel = rgba.get();
  for (int64_t y = 0; y < frame.height; ++y, corner += stride) {
    for (int64_t x = 0; x < frame.width; ++x, pixel += 4) {
      for (int c = 0; c < 3; ++c) corner[x * 3 + c] = composite(pixel[c], pixel[3], background);
    }
  }
  return true;
}

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  const WebPData data = {unsigned_data(file.whole()), file.whole().size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> frames(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame{};
  if (frames == nullptr || WebPDemuxGetFrame(frames.get(), 1, &frame) == 0) refuse_as_damaged(file);
  const std::unique_ptr<WebPIterator, decltype(&WebPDemuxReleaseIterator)> release(&frame,
                                                                                   WebPDemuxReleaseIterator);
  if (frame.x_offset + frame.width > header.width || frame.y_offset + frame.height > header.height)
    refuse_as_damaged(file);

  const int64_t stride = header.width * 3;
  const int64_t bytes = header.height * stride;
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) refuse_as_damaged(file);
  const bool blends = features.has_alpha != 0 && !canvas.drop_alpha;
  // Around a small frame lies transparent black.
  if (frame.width < header.width || frame.height < header.height)
    std::memset(canvas.rgb, blends ? canvas.background : 0, bytes);
  const int64_t corner = frame.y_offset * stride + int64_t{frame.x_offset} * 3;
  const bool is_whole =
      blends ? blend_frame(frame, canvas.rgb + corner, stride, canvas.background)
             : WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, canvas.rgb + corner,
                                 bytes - corner, static_cast<int>(stride)) != nullptr;
  if (!is_whole) refuse_as_damaged(file);
}

}  // namespace

const ImageFormat webp_format = {read_header, nullptr, decode};

}  // namespace wick::data
