#include "wick/data/transforms/random_params.h"

#include <algorithm>
#include <cmath>

#include "wick/data/transforms/shape_inference.h"
#include "wick/tensor/generator.h"

namespace wick::data {
namespace {

/// A random integer in [0, count).
int64_t below(int64_t count, uint32_t word) { return static_cast<int64_t>(uint64_t{word} * count >> 32U); }

/// A random number in [low, high).
double between(double low, double high, uint32_t word) { return low + (high - low) * (word * 0x1p-32); }

Box placed_at_random(Size2d size, Size2d within, uint32_t down, uint32_t across) {
  return {below(within.height - size.height + 1, down), below(within.width - size.width + 1, across), size};
}

/// The largest box in the middle whose proportions are allowed.
Box central_box(std::array<double, 2> ratio, Size2d image) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  Size2d size = image;
  if (width / height < ratio[0]) size.height = std::max<int64_t>(std::llrint(width / ratio[0]), 1);
  if (width / height > ratio[1]) size.width = std::max<int64_t>(std::llrint(height * ratio[1]), 1);
  return {(image.height - size.height) / 2, (image.width - size.width) / 2, size};
}

}  // namespace

Box choose_box(const step::Pad& pad, Size2d image) {
  const auto [down, across] = pad.padding;
  return {-down, -across, {image.height + 2 * down, image.width + 2 * across}};
}

Box choose_box(const step::RandomCrop& crop, Size2d image) {
  const RandomWords words = random_words(next_host_key(), 0);
  const Size2d padded = padded_size(crop, image);
  const Box box = placed_at_random(crop.size, padded, words.w0, words.w1);
  return {box.top - (padded.height - image.height) / 2, box.left - (padded.width - image.width) / 2,
          crop.size};
}

Box choose_box(const step::CenterCrop& crop, Size2d image) {
  // Python rounds a half to the even number, as llrint does.
  const auto start = [&](int64_t spare) -> int64_t {
    if (crop.options.rounds_down) return spare >> 1;
    return spare < 0 ? spare / 2 : std::llrint(static_cast<double>(spare) / 2);
  };
  return {start(image.height - crop.size.height), start(image.width - crop.size.width), crop.size};
}

Box choose_box(const step::RandomResizedCrop& crop, Size2d image) {
  constexpr int attempts = 10;
  const RandomKey key = next_host_key();
  const auto& [scale, ratio, interpolation] = crop.options;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const RandomWords words = random_words(key, attempt);
    const double area =
        static_cast<double>(image.height * image.width) * between(scale[0], scale[1], words.w0);
    const double aspect = std::exp(between(std::log(ratio[0]), std::log(ratio[1]), words.w1));
    const double height = std::rint(std::sqrt(area / aspect));
    const double width = std::rint(std::sqrt(area * aspect));
    if (height >= 1 && height <= static_cast<double>(image.height) && width >= 1 &&
        width <= static_cast<double>(image.width)) {
      const Size2d size(static_cast<int64_t>(height), static_cast<int64_t>(width));
      return placed_at_random(size, image, words.w2, words.w3);
    }
  }
  return central_box(ratio, image);
}

bool choose_flip(const step::RandomHorizontalFlip& flip) {
  return between(0, 1, random_words(next_host_key(), 0).w0) < flip.p;
}

std::array<double, 2> range_of(const step::ColorJitter& jitter, ColorProperty property) {
  const auto& [brightness, contrast, saturation, hue] = jitter.options;
  if (property == ColorProperty::hue) return {-hue, hue};
  const double reach = std::array{brightness, contrast, saturation}[static_cast<size_t>(property)];
  return {std::max(1 - reach, 0.0), 1 + reach};
}

std::vector<Adjustment> choose_adjustments(const step::ColorJitter& jitter) {
  const RandomKey key = next_host_key();
  std::vector<Adjustment> adjustments;
  for (const ColorProperty property :
       {ColorProperty::brightness, ColorProperty::contrast, ColorProperty::saturation, ColorProperty::hue}) {
    const auto [low, high] = range_of(jitter, property);
    if (low == high) continue;
    const RandomWords words = random_words(key, static_cast<uint64_t>(property));
    // Each adjustment goes to a random place among those so far, which makes every order equally likely.
    adjustments.insert(adjustments.begin() + below(std::ssize(adjustments) + 1, words.w0),
                       {property, static_cast<float>(between(low, high, words.w1))});
  }
  return adjustments;
}

}  // namespace wick::data
