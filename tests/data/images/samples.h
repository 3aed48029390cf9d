// Image files for tests: those recorded with Pillow's pixels, and plain ones of any size.
#pragma once

#include <string>

#include "tests/support/fixture.h"

namespace wick::test {

/// The bytes of a recorded case.
inline std::string recorded_file(const std::string& name) {
  const Tensor file = fixture(name).at("file");
  return {reinterpret_cast<const char*>(file.data<uint8_t>()), static_cast<size_t>(file.numel())};
}

/// A PGM file in which every pixel is `value`.
inline std::string plain_image(int value, int height = 2, int width = 3) {
  return "P5 " + std::to_string(width) + " " + std::to_string(height) + " 255\n" +
         std::string(static_cast<size_t>(height) * width, static_cast<char>(value));
}

}  // namespace wick::test
