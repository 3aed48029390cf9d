#include "wick/data/transforms/random_params.h"

#include <algorithm>
#include <cmath>

#include "wick/data/transforms/shape_inference.h"
#include "wick/tensor/generator.h"

namespace wick::data {
namespace {

/// How often a box is drawn before giving up on one that fits.
constexpr int attempts = 10;

/// A random integer in [0, count).
int64_t below(int64_t count, uint32_t word) { return static_cast<int64_t>(uint64_t{word} * count >> 32U); }

/// A random number in [low, high).
double between(double low, double high, uint32_t word) { return low + (high - low) * (word * 0x1p-32); }

double between(Degrees range, uint32_t word) { return between(range.low, range.high, word); }

bool draw_chance(double p) { return between(0, 1, random_words(next_host_key(), 0).w0) < p; }

/// The rounded sides of a box with `scale` of the image's area. `ratio` bounds the first over the second.
std::array<double, 2> sides_at_random(Size2d image, std::array<double, 2> scale, std::array<double, 2> ratio,
                                      const RandomWords& words) {
  const double area = static_cast<double>(image.height * image.width) * between(scale[0], scale[1], words.w0);
  const double aspect = std::exp(between(std::log(ratio[0]), std::log(ratio[1]), words.w1));
  return {std::rint(std::sqrt(area * aspect)), std::rint(std::sqrt(area / aspect))};
}

/// Any op, with either sign if it has one. `magnitude` gets its kind.
template <class Magnitude>
AugmentOp op_at_random(const RandomWords& words, const Magnitude& magnitude) {
  const auto kind = static_cast<AugmentOp::Kind>(below(AugmentOp::kinds, words.w0));
  AugmentOp op{kind, magnitude(kind)};
  if (op.is_signed() && below(2, words.w1) == 1) op.magnitude = -op.magnitude;
  return op;
}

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
  const RandomKey key = next_host_key();
  const auto& [scale, ratio, interpolation] = crop.options;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const RandomWords words = random_words(key, attempt);
    const auto [width, height] = sides_at_random(image, scale, ratio, words);
    if (height >= 1 && height <= static_cast<double>(image.height) && width >= 1 &&
        width <= static_cast<double>(image.width)) {
      const Size2d size(static_cast<int64_t>(height), static_cast<int64_t>(width));
      return placed_at_random(size, image, words.w2, words.w3);
    }
  }
  return central_box(ratio, image);
}

bool choose_flip(const step::RandomHorizontalFlip& flip) { return draw_chance(flip.p); }

bool choose_flip(const step::RandomVerticalFlip& flip) { return draw_chance(flip.p); }

InverseAffine choose_rotation(const step::RandomRotation& rotation, Size2d image) {
  return inverse_rotation(between(rotation.degrees, random_words(next_host_key(), 0).w0),
                          rotation.options.center.value_or(middle_of(image)));
}

AffineParams choose_affine(const step::RandomAffine& affine, Size2d image) {
  const RandomKey key = next_host_key();
  const RandomWords words = random_words(key, 0);
  const RandomWords more = random_words(key, 1);
  const RandomAffineOptions& options = affine.options;
  const auto shift = [](double fraction, int64_t side, uint32_t word) {
    const double reach = fraction * static_cast<double>(side);
    return std::rint(between(-reach, reach, word));
  };
  return {.angle = between(affine.degrees, words.w0),
          .translation = {shift(options.translate[0], image.width, words.w1),
                          shift(options.translate[1], image.height, words.w2)},
          .scale = between(options.scale[0], options.scale[1], words.w3),
          .shear = {between(options.shear, more.w0), between(options.shear_y, more.w1)},
          .center = options.center.value_or(middle_of(image))};
}

std::vector<AugmentOp> choose_ops(const step::RandAugment& augment, Size2d image) {
  const RandomKey key = next_host_key();
  const auto magnitude = [&](AugmentOp::Kind kind) { return magnitude_of(augment, kind, image); };
  std::vector<AugmentOp> ops(augment.options.num_ops);
  for (size_t i = 0; i < ops.size(); ++i) ops[i] = op_at_random(random_words(key, i), magnitude);
  return ops;
}

std::vector<AugmentOp> choose_ops(const step::TrivialAugmentWide& augment, Size2d /*image*/) {
  const RandomWords words = random_words(next_host_key(), 0);
  const int64_t bin = below(augment.options.num_magnitude_bins, words.w2);
  return {op_at_random(words, [&](AugmentOp::Kind kind) { return magnitude_of(augment, kind, bin); })};
}

Erasure choose_erasure(const step::RandomErasing& erasing, Size2d image) {
  const RandomKey key = next_host_key();
  const RandomWords own = random_words(key, attempts);
  const RandomKey noise{.seed = uint64_t{own.w1} << 32U | own.w2, .stream = own.w3, .draw = 0};
  const bool erases = between(0, 1, own.w0) < erasing.options.p;
  for (int attempt = 0; erases && attempt < attempts; ++attempt) {
    const RandomWords words = random_words(key, attempt);
    const auto [height, width] = sides_at_random(image, erasing.options.scale, erasing.options.ratio, words);
    if (height < static_cast<double>(image.height) && width < static_cast<double>(image.width)) {
      const Size2d size(static_cast<int64_t>(height), static_cast<int64_t>(width));
      return {placed_at_random(size, image, words.w2, words.w3), noise};
    }
  }
  return {{0, 0, 0}, noise};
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
