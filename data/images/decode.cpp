#include "wick/data/images/decode.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "wick/data/images/detect_format.h"
#include "wick/data/images/exif.h"
#include "wick/data/images/pixel_lease.h"
#include "wick/data/read_mask.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

const ImageFormat& format_of(ImageFile& file) {
  const Signature* signature = signature_of(file.up_to(0, signature_bytes));
  if (signature == nullptr) file.refuse_format("a JPEG, PNG, WebP, GIF, BMP, PPM, TIFF, HEIC or AVIF image");
  if (signature->format == nullptr)
    file.refuse("it is {}, which Wick cannot read; convert it to PNG or JPEG", signature->name);
  return *signature->format;
}

/// Whether it uses 12 bits or fewer of 16, and states no white of its own.
bool is_almost_black(const DecodedImage& image) {
  return image.white_level == full_white_level && image.largest > 0 && image.largest <= full_white_level / 16;
}

/// A file of the usual size is read in one go; a large one only once its header has passed.
ImageHeader read_whole_file(ImageFile& file) {
  constexpr int64_t usual_bytes = 1 << 20;
  if (file.size() > usual_bytes) read_image_header(file);
  file.whole();
  return read_image_header(file);
}

}  // namespace

ImageHeader read_image_header(ImageFile& file) {
  const ImageFormat& format = format_of(file);
  if (file.size() > most_image_file_bytes)
    file.refuse("it has {} bytes, but the limit for an image is {}; shrink it", file.size(),
                most_image_file_bytes);
  const ImageHeader header = format.header(file);
  if (header.height < 1 || header.width < 1) file.refuse("it is damaged: it has no height or no width");
  if (std::max(header.height, header.width) > longest_side || header.height * header.width > most_pixels) {
    file.refuse("it is {} pixels high and {} wide, but the limit is {} a side and {} in all; shrink it",
                header.height, header.width, longest_side, most_pixels);
  }
  if (header.least_bytes > static_cast<double>(file.size())) {
    file.refuse("it is cut short: {} bytes cannot hold an image {} pixels high and {} wide", file.size(),
                header.height, header.width);
  }
  return header;
}

ImageHeader check_image(ImageFile& file) {
  const auto has_its_end = format_of(file).has_its_end;
  const ImageHeader header = read_image_header(file);
  if (has_its_end != nullptr && !has_its_end(file, header)) decode_image(file);
  return header;
}

DecodedImage decode_image(ImageFile& file, bool drop_alpha, int64_t white_level) {
  const ImageHeader header = read_whole_file(file);
  const PixelLease lease;
  lease.claim(header.height * header.width);
  Tensor pixels = allocate({3, header.height, header.width}, {1, 2, 0}, DType::uint8, {});
  Canvas canvas{pixels.data<uint8_t>(), drop_alpha, white_level};
  format_of(file).decode(file, header, canvas);
  const auto is_all = [&](uint8_t value) {
    return std::all_of(canvas.rgb, canvas.rgb + pixels.numel(), [&](uint8_t byte) { return byte == value; });
  };
  if (!drop_alpha && is_all(255)) {
    // White strokes on a transparent ground show only over black. An image without any stays white.
    canvas.background = 0;
    format_of(file).decode(file, header, canvas);
    if (is_all(0)) std::fill_n(canvas.rgb, pixels.numel(), 255);
  }
  return {std::move(pixels), header, canvas.largest, canvas.white_level};
}

int64_t white_level_for(int64_t largest) {
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(largest + 1, 256))) - 1;
}

void check_white_level(std::string_view op, std::optional<int64_t> white_level) {
  if (white_level && (*white_level < 1 || *white_level > full_white_level))
    fail(op, "white_level is {}, but must be from 1 to {}", *white_level, full_white_level);
}

bool is_read_alike(ImageFile& file, const ReadImageOptions& one, const ReadImageOptions& other) {
  const ImageHeader header = read_image_header(file);
  if (header.orientation != 1 && one.apply_exif_orientation != other.apply_exif_orientation) return false;
  const int64_t level = one.white_level.value_or(full_white_level);
  if (header.is_16_bit && level != other.white_level.value_or(full_white_level)) return false;
  if (one.drop_alpha == other.drop_alpha || &format_of(file) == &jpeg_format) return true;
  const Tensor dropped = decode_image(file, true, level).pixels;
  return std::memcmp(dropped.data_ptr(), decode_image(file, false, level).pixels.data_ptr(),
                     dropped.numel()) == 0;
}

Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options) {
  constexpr char op[] = "read_image";
  check_white_level(op, options.white_level);
  ImageFile file(op, path);
  const DecodedImage image =
      decode_image(file, options.drop_alpha, options.white_level.value_or(full_white_level));
  if (!options.white_level && is_almost_black(image)) {
    file.refuse(
        "its 16-bit values reach only {} of {}, so it would be almost black; set white_level to the white of "
        "all such images, perhaps {}, or convert it to 8 bits",
        image.largest, full_white_level, white_level_for(image.largest));
  }
  return options.apply_exif_orientation ? upright(image.pixels, image.header.orientation) : image.pixels;
}

Tensor read_mask(const std::filesystem::path& path) {
  ImageFile file("read_mask", path);
  const ImageHeader header = read_whole_file(file);
  const auto decode_labels = format_of(file).decode_labels;
  if (decode_labels == nullptr) {
    file.refuse("it is {}, but a mask must be a PNG or TIFF image; convert it to PNG",
                signature_of(file.up_to(0, signature_bytes))->name);
  }
  Tensor stored = allocate({header.height, header.width}, DType::int64, {});
  decode_labels(file, header, stored.data<int64_t>());
  if (header.orientation == 1) return stored;
  // The walk counts three bytes for a pixel.
  const PixelWalk walk = upright_walk(header.height, header.width, header.orientation);
  Tensor labels = allocate({walk.height, walk.width}, DType::int64, {});
  const int64_t* const corner = stored.data<int64_t>() + walk.corner / 3;
  auto* next = labels.data<int64_t>();
  for (int64_t y = 0; y < walk.height; ++y) {
    for (int64_t x = 0; x < walk.width; ++x) *next++ = corner[(y * walk.down + x * walk.right) / 3];
  }
  return labels;
}

}  // namespace wick::data
