#include "wick/data/images/decode.h"

#include "wick/data/images/exif.h"
#include "wick/data/read_image.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view name;
};

/// The first match counts.
constexpr Signature unreadable[] = {
    {0, "II*\0"sv, "a TIFF image"},
    {0, "MM\0*"sv, "a TIFF image"},
    {0, "II+\0"sv, "a TIFF image"},
    {0, "MM\0+"sv, "a TIFF image"},
    {4, "ftypavi", "an AVIF image"},
    {4, "ftyphe", "a HEIC image"},
    {4, "ftypmif1", "a HEIC or AVIF image"},
    {4, "ftyp", "a video or a camera's raw file"},
    {4, "jP  ", "a JPEG 2000 image"},
    {0, "\xFF\x4F\xFF\x51", "a JPEG 2000 image"},
    {4, "JXL ", "a JPEG XL image"},
    {0, "\xFF\x0A", "a JPEG XL image"},
    {0, "8BPS", "a Photoshop document"},
    {0, "%PDF", "a PDF document"},
    {0, "<svg", "an SVG drawing"},
    {0, "\0\0\1\0"sv, "a Windows icon"},
    {0, "P1", "a PBM image"},
    {0, "P2", "a PGM image in text"},
    {0, "P3", "a PPM image in text"},
    {0, "P4", "a PBM image"},
};

[[noreturn]] void refuse_unreadable(const ImageFile& file, std::string_view name) {
  file.refuse("it is {}, which Wick cannot read; convert it to PNG or JPEG", name);
}

const ImageFormat& format_of(ImageFile& file) {
  const std::string_view start = file.up_to(0, 512);
  const auto has = [&](size_t offset, std::string_view bytes) {
    return offset <= start.size() && start.substr(offset).starts_with(bytes);
  };
  if (has(0, "\xFF\xD8")) return jpeg_format;
  if (has(0, "\x89PNG\r\n\x1A\n")) return png_format;
  if (has(0, "RIFF") && has(8, "WEBP")) return webp_format;
  if (has(0, "GIF87a") || has(0, "GIF89a")) return gif_format;
  if (has(0, "BM")) return bmp_format;
  if (has(0, "P5") || has(0, "P6")) return pnm_format;

  for (const Signature& signature : unreadable) {
    if (has(signature.offset, signature.bytes)) refuse_unreadable(file, signature.name);
  }
  if (has(0, "<?xml") && start.find("<svg") != std::string_view::npos)
    refuse_unreadable(file, "an SVG drawing");
  file.refuse_format("a JPEG, PNG, WebP, GIF, BMP or PPM image");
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

DecodedImage decode_image(ImageFile& file) {
  // A file of the usual size is read in one go; a large one only once its header has passed.
  constexpr int64_t usual_bytes = 1 << 20;
  if (file.size() > usual_bytes) read_image_header(file);
  file.whole();
  const ImageHeader header = read_image_header(file);
  Tensor pixels = allocate({3, header.height, header.width}, {1, 2, 0}, DType::uint8, {});
  format_of(file).decode(file, header, pixels.data<uint8_t>());
  return {std::move(pixels), header.orientation};
}

Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options) {
  ImageFile file("read_image", path);
  const DecodedImage image = decode_image(file);
  return options.apply_exif_orientation ? upright(image.pixels, image.orientation) : image.pixels;
}

}  // namespace wick::data
