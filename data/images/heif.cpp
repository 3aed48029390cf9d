// HEIC and AVIF, through libheif. It turns the image as the container says, which an EXIF tag only repeats.
#include <libheif/heif.h>

#include "wick/base/deferred.h"
#include "wick/data/images/file_stream.h"
#include "wick/data/images/format.h"

namespace wick::data {
namespace {

void* find_in_libheif(const char* name) {
  return io::find_function({"libheif", "libheif.so.1", "a HEIC or AVIF image"}, name);
}

WICK_DEFER_TO(find_in_libheif, heif_context_alloc)
WICK_DEFER_TO(find_in_libheif, heif_context_free)
WICK_DEFER_TO(find_in_libheif, heif_context_get_primary_image_handle)
WICK_DEFER_TO(find_in_libheif, heif_context_read_from_reader)
WICK_DEFER_TO(find_in_libheif, heif_context_set_max_decoding_threads)
WICK_DEFER_TO(find_in_libheif, heif_decode_image)
WICK_DEFER_TO(find_in_libheif, heif_get_version)
WICK_DEFER_TO(find_in_libheif, heif_get_version_number)
WICK_DEFER_TO(find_in_libheif, heif_image_get_height)
WICK_DEFER_TO(find_in_libheif, heif_image_get_plane_readonly)
WICK_DEFER_TO(find_in_libheif, heif_image_get_width)
WICK_DEFER_TO(find_in_libheif, heif_image_handle_get_height)
WICK_DEFER_TO(find_in_libheif, heif_image_handle_get_width)
WICK_DEFER_TO(find_in_libheif, heif_image_handle_has_alpha_channel)
WICK_DEFER_TO(find_in_libheif, heif_image_handle_is_premultiplied_alpha)
WICK_DEFER_TO(find_in_libheif, heif_image_handle_release)
WICK_DEFER_TO(find_in_libheif, heif_image_release)
WICK_DEFER_TO(find_in_libheif, heif_init)

/// A box is its length, its name and its data. The length 1 means that a longer number follows the name.
bool has_whole_boxes(ImageFile& file) {
  bool has_items = false;
  bool has_pixels = false;
  for (int64_t at = 0; !has_items || !has_pixels;) {
    if (at + 16 > file.size()) return false;
    int64_t length = file.big_endian(at, 4);
    if (length == 1 && file.big_endian(at + 8, 4) == 0) length = file.big_endian(at + 12, 4);
    if (length < 8 || at + length > file.size()) return false;
    has_items = has_items || file.bytes(at + 4, 4) == "meta";
    has_pixels = has_pixels || file.bytes(at + 4, 4) == "mdat";
    at += length;
  }
  return true;
}

FileStream& stream_of(void* data) { return *static_cast<FileStream*>(data); }

heif_reader stream_reader() {
  heif_reader reader{};
  reader.reader_api_version = 1;
  reader.get_position = [](void* data) { return stream_of(data).position; };
  reader.read = [](void* destination, size_t count, void* data) {
    return stream_of(data).read(destination, static_cast<int64_t>(count)) ? 0 : 1;
  };
  reader.seek = [](int64_t position, void* data) {
    stream_of(data).position = position;
    return 0;
  };
  reader.wait_for_file_size = [](int64_t size, void* data) {
    return size <= stream_of(data).file.size() ? heif_reader_grow_status_size_reached
                                               : heif_reader_grow_status_size_beyond_eof;
  };
  return reader;
}

/// The image that a viewer shows, among a file's thumbnails, depth maps and other frames.
class PrimaryImage {
 public:
  explicit PrimaryImage(ImageFile& file) : stream_{file} {
    // It loads the codecs. One that fails shows when a file needs it.
    [[maybe_unused]] static const heif_error started = heif_init(nullptr);
    context_.reset(heif_context_alloc());
    // A loader has a thread on every core already.
    heif_context_set_max_decoding_threads(context_.get(), 0);
    check(heif_context_read_from_reader(context_.get(), &reader_, &stream_, nullptr));
    heif_image_handle* handle = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
  }

  ImageHeader header() const {
    return {.height = heif_image_handle_get_height(handle_.get()),
            .width = heif_image_handle_get_width(handle_.get())};
  }

  void decode(const ImageHeader& header, Canvas& canvas) const {
    const bool has_alpha = heif_image_handle_has_alpha_channel(handle_.get()) != 0;
    heif_image* decoded = nullptr;
    // Both orders have 8 bits, to which libheif narrows 10 or 12.
    check(heif_decode_image(handle_.get(), &decoded, heif_colorspace_RGB,
                            has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, nullptr));
    const std::unique_ptr<heif_image, void (*)(const heif_image*)> image(decoded, heif_image_release);
    int stride = 0;
    const uint8_t* row = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    if (row == nullptr || heif_image_get_height(decoded, heif_channel_interleaved) != header.height ||
        heif_image_get_width(decoded, heif_channel_interleaved) != header.width)
      stream_.file.refuse("it is a damaged HEIC or AVIF image (it states two sizes)");

    const bool is_premultiplied = heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0;
    uint8_t* rgb = canvas.rgb;
    for (int64_t y = 0; y < header.height; ++y, row += stride, rgb += header.width * 3) {
      if (!has_alpha) std::memcpy(rgb, row, header.width * 3);
      for (int64_t x = 0; has_alpha && x < header.width; ++x) {
        for (int c = 0; c < 3; ++c)
          rgb[x * 3 + c] = canvas.shown(row[x * 4 + c], row[x * 4 + 3], is_premultiplied);
      }
    }
  }

 private:
  void check(const heif_error& error) const {
    if (error.code == heif_error_Ok) return;
    ImageFile& file = stream_.file;
    if (!has_whole_boxes(file)) file.refuse_as_cut();
    stream_.check();
    constexpr uint32_t version_1_18 = 0x01'12'00'00;
    const bool lacks_codec = error.subcode == heif_suberror_Unsupported_codec;
    file.refuse(
        "it is a HEIC or AVIF image that libheif {} cannot read ({}){}", heif_get_version(),
        io::quote(error.message),
        lacks_codec ? "; install libheif-plugin-libde265 for HEIC, or libheif-plugin-dav1d for AVIF"
        : heif_get_version_number() < version_1_18
            ? "; if it is an iPhone's, install libheif 1.18 or later, which Debian 12 has in its backports"
            : "");
  }

  FileStream stream_;
  heif_reader reader_ = stream_reader();
  std::unique_ptr<heif_context, void (*)(heif_context*)> context_{nullptr, heif_context_free};
  std::unique_ptr<heif_image_handle, void (*)(const heif_image_handle*)> handle_{nullptr,
                                                                                 heif_image_handle_release};
};

ImageHeader read_header(ImageFile& file) { return PrimaryImage(file).header(); }

bool has_its_end(ImageFile& file, const ImageHeader& /*header*/) { return has_whole_boxes(file); }

void decode(ImageFile& file, const ImageHeader& header, Canvas& canvas) {
  PrimaryImage(file).decode(header, canvas);
}

}  // namespace

const ImageFormat heif_format = {read_header, has_its_end, decode};

}  // namespace wick::data
