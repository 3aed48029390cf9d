// WebP, through libwebp. An animation gives its first frame, on black.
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

  if (file.bytes(12, 4) != "VP8X" || (file.byte(20) & EXIF_FLAG) == 0) return header;
  // A chunk is a name, a length, and the data padded to an even length.
  for (int64_t at = 12; at + 8 <= end;) {
    const int64_t length = file.little_endian(at + 4, 4);
    if (file.bytes(at, 4) == "EXIF") {
      header.orientation = exif_orientation(file.up_to(at + 8, length));
      break;
    }
    at += 8 + length + length % 2;
  }
  return header;
}

void decode(ImageFile& file, const ImageHeader& header, uint8_t* rgb) {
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
  if (frame.width < header.width || frame.height < header.height) std::memset(rgb, 0, bytes);
  const int64_t corner = frame.y_offset * stride + int64_t{frame.x_offset} * 3;
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, rgb + corner, bytes - corner,
                        static_cast<int>(stride)) == nullptr) {
    refuse_as_damaged(file);
  }
}

}  // namespace

const ImageFormat webp_format = {read_header, nullptr, decode};

}  // namespace wick::data
