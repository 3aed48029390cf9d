// Generated JPEG files, and the batches that a loader makes of them.
#pragma once

#include <string>

#include "wick/data/image_folder.h"
#include "wick/data/loader.h"

namespace wick::test {

enum class Colours : uint8_t { ycbcr, grey, rgb, cmyk };

struct Photo {
  int height = 40;
  int width = 56;
  Colours colours = Colours::ycbcr;
  /// The brightness samples for each one of chroma.
  int across = 2;
  int down = 2;
  bool is_progressive = false;
  int orientation = 1;
};

/// Smooth colours under a fine grain. No flip or turn leaves it the same.
std::string jpeg_of(const Photo& photo);

/// The images of a whole epoch, as float32 on the CPU. Nothing is read before the end.
Tensor images_of(data::Loader loader);

}  // namespace wick::test
