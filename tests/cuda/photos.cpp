#include "tests/cuda/photos.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>

// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "wick/ops/reshape.h"

namespace wick::test {

std::string jpeg_of(const Photo& photo) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_height = photo.height;
  info.image_width = photo.width;
  const int channels = photo.colours == Colours::grey ? 1 : photo.colours == Colours::cmyk ? 4 : 3;
  info.input_components = channels;
  info.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 90, TRUE);
  if (photo.colours == Colours::rgb) jpeg_set_colorspace(&info, JCS_RGB);
  if (photo.colours == Colours::ycbcr) {
    info.comp_info[0].h_samp_factor = photo.across;
    info.comp_info[0].v_samp_factor = photo.down;
  }
  if (photo.is_progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);

  // A little-endian directory whose one entry is the orientation.
  unsigned char exif[] = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0?\0\0\0\0\0\0";
  exif[24] = photo.orientation;
  jpeg_write_marker(&info, JPEG_APP0 + 1, exif, sizeof exif);

  std::vector<unsigned char> pixels(static_cast<size_t>(photo.width) * channels);
  for (int y = 0; y < photo.height; ++y) {
    for (int i = 0; i < std::ssize(pixels); ++i) {
      const int x = i / channels;
      const int c = i % channels;
      const double wave = std::sin(0.03 * (c + 1) * x + 0.02 * (4 - c) * y + 2 * c + photo.height);
      pixels[i] = static_cast<unsigned char>(108 + 100 * wave + (x * x * 7 + y * 13 + x * y) % 40);
    }
    unsigned char* row = pixels.data();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<const char*>(bytes), size);
  std::free(bytes);
  return file;
}

Tensor images_of(data::Loader loader) {
  std::vector<Tensor> batches;
  for (auto [x, y] : loader) batches.push_back(x.to(DType::float32).clone());
  return cat(batches, 0).to(Device::cpu());
}

}  // namespace wick::test
