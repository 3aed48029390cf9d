#include "wick/data/images/exif.h"

#include <cstring>

#include "wick/data/images/image_file.h"
#include "wick/tensor/layout.h"

namespace wick::data {

std::optional<int> exif_orientation(std::string_view block) {
  constexpr int64_t orientation_tag = 0x112;
  constexpr int64_t long_type = 4;
  constexpr int64_t entry_bytes = 12;

  while (block.starts_with(exif_prefix)) block.remove_prefix(exif_prefix.size());
  const bool is_little = block.starts_with("II");
  if (!is_little && !block.starts_with("MM")) return std::nullopt;
  const auto number = [&](int64_t offset, int64_t count) -> int64_t {
    if (offset + count > std::ssize(block)) return 0;
    const std::string_view bytes = block.substr(offset, count);
    return is_little ? little_endian(bytes) : big_endian(bytes);
  };

  const int64_t directory = number(4, 4);
  for (int64_t i = 0, count = number(directory, 2); i < count; ++i) {
    const int64_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const int64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return std::nullopt;
}

std::optional<int> xmp_orientation(std::string_view packet) {
  // The tag is either an attribute or an element.
  for (const std::string_view tag : {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    const size_t at = packet.find(tag);
    if (at == std::string_view::npos || at + tag.size() == packet.size()) continue;
    const int value = packet[at + tag.size()] - '0';
    return value >= 1 && value <= 8 ? value : 1;
  }
  return std::nullopt;
}

PixelWalk upright_walk(int64_t height, int64_t width, int orientation) {
  int64_t down = width * 3;
  int64_t right = 3;
  if (swaps_sides(orientation)) {
    std::swap(height, width);
    std::swap(down, right);
  }
  int64_t corner = 0;
  if (orientation % 4 == 2 || orientation % 4 == 3) {
    corner += (width - 1) * right;
    right = -right;
  }
  if (orientation % 4 == 3 || orientation % 4 == 0) {
    corner += (height - 1) * down;
    down = -down;
  }
  return {height, width, corner, down, right};
}

Tensor upright(const Tensor& image, int orientation) {
  if (orientation == 1) return image;
  const auto [height, width, start, down, right] = upright_walk(image.size(1), image.size(2), orientation);
  const uint8_t* const corner = image.data<uint8_t>() + start;
  Tensor result = allocate({3, height, width}, {1, 2, 0}, DType::uint8, {});
  auto* out = result.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, out += 3) std::memcpy(out, corner + (y * down + x * right), 3);
  }
  return result;
}

}  // namespace wick::data
