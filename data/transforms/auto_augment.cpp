#include "wick/data/transforms/auto_augment.h"

#include <cmath>
#include <numbers>

#include "wick/data/transforms/cpu/image_ops.h"

namespace wick::data {
namespace {

using Kind = AugmentOp::Kind;

/// The magnitudes in the last bin.
struct Strongest {
  double shear;
  Point translation;
  double degrees;
  double enhancement;
  double dropped_bits;
};

/// An element of torch.linspace in float32. Its last bit can decide a translation's whole pixels.
double evenly_spaced(double first, double last, int64_t bins, int64_t bin) {
  const auto start = static_cast<float>(first);
  const auto end = static_cast<float>(last);
  const float step = (end - start) / static_cast<float>(bins - 1);
  return bin < bins / 2 ? std::fma(step, static_cast<float>(bin), start)
                        : std::fma(-step, static_cast<float>(bins - 1 - bin), end);
}

double magnitude_in(const Strongest& strongest, Kind kind, int64_t bins, int64_t bin) {
  const auto up_to = [&](double last) { return evenly_spaced(0, last, bins, bin); };
  switch (kind) {
    case Kind::shear_x:
    case Kind::shear_y: return up_to(strongest.shear);
    case Kind::translate_x: return std::trunc(up_to(strongest.translation[0]));
    case Kind::translate_y: return std::trunc(up_to(strongest.translation[1]));
    case Kind::rotate: return up_to(strongest.degrees);
    case Kind::brightness:
    case Kind::color:
    case Kind::contrast:
    case Kind::sharpness: return up_to(strongest.enhancement);
    case Kind::posterize: {
      const auto bins_for_a_bit = static_cast<float>(static_cast<double>(bins - 1) / strongest.dropped_bits);
      return 8 - std::rint(static_cast<float>(bin) / bins_for_a_bit);
    }
    case Kind::solarize: return evenly_spaced(255, 0, bins, bin);
    case Kind::identity:
    case Kind::autocontrast:
    case Kind::equalize: break;
  }
  return 0;
}

}  // namespace

double magnitude_of(const step::RandAugment& augment, Kind kind, Size2d image) {
  // The paper moves images of 331 pixels by up to 150.
  const auto reach = [](int64_t side) { return 150.0 / 331 * static_cast<double>(side); };
  return magnitude_in({0.3, {reach(image.width), reach(image.height)}, 30, 0.9, 4}, kind,
                      augment.options.num_magnitude_bins, augment.options.magnitude);
}

double magnitude_of(const step::TrivialAugmentWide& augment, Kind kind, int64_t bin) {
  return magnitude_in({0.99, {32, 32}, 135, 0.99, 6}, kind, augment.options.num_magnitude_bins, bin);
}

Tensor apply_op(const Tensor& bytes, const AugmentOp& op, InterpolationMode interpolation, double fill) {
  const auto moved = [&](const InverseAffine& map) { return warp(bytes, map, interpolation, fill); };
  const double magnitude = op.magnitude;
  const double slant = std::atan(magnitude) * (180 / std::numbers::pi);
  const auto factor = static_cast<float>(1 + magnitude);
  switch (op.kind) {
    case Kind::shear_x: return moved(inverse_affine({.shear = {slant, 0}}));
    case Kind::shear_y: return moved(inverse_affine({.shear = {0, slant}}));
    case Kind::translate_x: return moved(inverse_affine({.translation = {magnitude, 0}}));
    case Kind::translate_y: return moved(inverse_affine({.translation = {0, magnitude}}));
    case Kind::rotate: return moved(inverse_rotation(magnitude, middle_of({bytes.size(1), bytes.size(2)})));
    case Kind::brightness: return adjust(bytes, {ColorProperty::brightness, factor});
    case Kind::color: return adjust(bytes, {ColorProperty::saturation, factor});
    case Kind::contrast: return adjust(bytes, {ColorProperty::contrast, factor});
    case Kind::sharpness: return sharpen(bytes, factor);
    case Kind::posterize: return posterize(bytes, static_cast<int>(magnitude));
    case Kind::solarize: return solarize(bytes, magnitude);
    case Kind::autocontrast: return autocontrast(bytes);
    case Kind::equalize: return equalize(bytes);
    case Kind::identity: break;
  }
  return bytes;
}

}  // namespace wick::data
