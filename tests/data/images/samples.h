// Image files for tests: those recorded with Pillow's pixels, and plain ones of any size.
#pragma once

#include <zlib.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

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

/// A PNG file of one row, with `channels` 16-bit samples in a pixel. `clear` is a grey that is transparent.
inline std::string deep_png(const std::vector<int>& samples, int channels = 1,
                            std::optional<int> clear = {}) {
  const auto number = [](uint64_t value, int bytes) {
    std::string text;
    while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
    return text;
  };
  const auto bytes_of = [](const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); };
  const auto chunk = [&](const std::string& body) {
    return number(body.size() - 4, 4) + body + number(crc32_z(0, bytes_of(body), body.size()), 4);
  };
  std::string row(1, '\0');
  for (const int sample : samples) row += number(sample, 2);
  uLongf length = compressBound(row.size());
  std::string packed(length, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &length, bytes_of(row), row.size());
  const int colour_type = std::array{0, 4, 2, 6}.at(channels - 1);
  return "\x89PNG\r\n\x1A\n" +
         chunk("IHDR" + number(samples.size() / channels, 4) + number(1, 4) + number(16, 1) +
               number(colour_type, 1) + number(0, 3)) +
         (clear ? chunk("tRNS" + number(*clear, 2)) : "") + chunk("IDAT" + packed.substr(0, length)) +
         chunk("IEND");
}

/// A turned photo, a transparent image, and one that uses 12 bits of 16.
inline std::vector<std::string> files_that_options_change() {
  return {recorded_file(cases_under("images/turned").back()), deep_png({0, 65535, 65535, 65535, 0, 0}, 2),
          deep_png({7, 4095})};
}

/// The first channel of an image's first row.
inline std::vector<uint8_t> first_row(const Tensor& image) {
  return image.select(0, 0).select(0, 0).to_vector<uint8_t>();
}

}  // namespace wick::test
