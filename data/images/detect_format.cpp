#include "wick/data/images/detect_format.h"

#include "wick/base/text.h"

namespace wick::data {
namespace {

using namespace std::string_view_literals;

bool never(std::string_view /*start*/) { return false; }

/// Text can begin with "BM" too, but does not go on to the size of a header.
bool is_bmp(std::string_view start) {
  return start.size() >= 18 && little_endian(start.substr(14, 4)) <= 124;
}

/// Text can begin with "P5" too, but seldom goes on to a space and then a number or a comment.
bool is_pnm(std::string_view start) {
  const size_t next = start.find_first_not_of(" \t\r\n", 2);
  return next > 2 && next != std::string_view::npos &&
         (start[next] == '#' || (start[next] >= '1' && start[next] <= '9'));
}

/// A file has the first of these that matches.
constexpr Signature signatures[] = {
    {0, "\xFF\xD8", "a JPEG image", &jpeg_format,
     [](std::string_view start) { return start.starts_with("\xFF\xD8\xFF"); }},
    {0, "\x89PNG\r\n\x1A\n", "a PNG image", &png_format},
    {0, "GIF87a", "a GIF image", &gif_format},
    {0, "GIF89a", "a GIF image", &gif_format},
    {0, "BM", "a BMP image", &bmp_format, is_bmp},
    {0, "P5", "a PGM image", &pnm_format, is_pnm},
    {0, "P6", "a PPM image", &pnm_format, is_pnm},
    {0, "II*\0\x10\0\0\0CR"sv, "a camera's raw file", nullptr, never},
    {0, "II*\0"sv, "a TIFF image", &tiff_format},
    {0, "MM\0*"sv, "a TIFF image", &tiff_format},
    {0, "II+\0"sv, "a TIFF image", &tiff_format},
    {0, "MM\0+"sv, "a TIFF image", &tiff_format},
    {4, "ftypavi", "an AVIF image", &heif_format},
    {4, "ftyphe", "a HEIC image", &heif_format},
    {4, "ftypmif1", "a HEIC or AVIF image", &heif_format},
    {4, "ftyp", "a video or a camera's raw file", nullptr, never},
    {4, "jP  ", "a JPEG 2000 image"},
    {0, "\xFF\x4F\xFF\x51", "a JPEG 2000 image"},
    {4, "JXL ", "a JPEG XL image"},
    {0, "\xFF\x0A", "a JPEG XL image", nullptr, never},
    {128, "DICM", "a DICOM image"},
    {0, "v/1\1", "an OpenEXR image"},
    {0, "8BPS", "a Photoshop document"},
    {0, "%PDF", "a PDF document", nullptr, never},
    {0, "<svg", "an SVG drawing"},
    {0, "\0\0\1\0"sv, "a Windows icon", nullptr, never},
    {0, "P1", "a PBM image", nullptr, is_pnm},
    {0, "P2", "a PGM image in text", nullptr, is_pnm},
    {0, "P3", "a PPM image in text", nullptr, is_pnm},
    {0, "P4", "a PBM image", nullptr, is_pnm},
};
// Other formats start as these two do.
constexpr Signature webp = {0, "RIFF", "a WebP image", &webp_format};
constexpr Signature svg = {0, "<?xml", "an SVG drawing"};

constexpr std::string_view image_endings[] = {
    ".jpg", ".jpeg",  ".png",  ".ppm", ".bmp", ".pgm",  ".tif",  ".tiff", ".webp", ".gif", ".jfif", ".jpe",
    ".jif", ".pjpeg", ".apng", ".pnm", ".pbm", ".heic", ".heif", ".avif", ".jxl",  ".jp2", ".tga",  ".dcm"};

}  // namespace

const Signature* signature_of(std::string_view start) {
  const auto has = [&](size_t offset, std::string_view bytes) {
    return offset <= start.size() && start.substr(offset).starts_with(bytes);
  };
  if (has(webp.offset, webp.bytes) && has(8, "WEBP")) return &webp;
  for (const Signature& signature : signatures) {
    if (has(signature.offset, signature.bytes)) return &signature;
  }
  return has(svg.offset, svg.bytes) && start.find("<svg") != std::string_view::npos ? &svg : nullptr;
}

bool has_image_content(const io::InputFile& file) {
  const std::string start = file.head(signature_bytes);
  const Signature* signature = signature_of(start);
  return signature != nullptr && (signature->confirms == nullptr || signature->confirms(start));
}

bool has_image_name(std::string_view name) {
  return std::ranges::any_of(image_endings,
                             [&](std::string_view ending) { return has_ending(name, ending); });
}

bool has_ending(std::string_view name, std::string_view ending) {
  return name.size() >= ending.size() &&
         io::lower_case(name.substr(name.size() - ending.size())) == io::lower_case(ending);
}

}  // namespace wick::data
