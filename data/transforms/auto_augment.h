// The fourteen ops from which RandAugment and TrivialAugmentWide choose, and their magnitudes.
#pragma once

#include "wick/data/transforms/steps.h"

namespace wick::data {

/// One op for one image.
struct AugmentOp {
  /// These are in torchvision's order.
  enum class Kind : uint8_t {
    identity,
    shear_x,
    shear_y,
    translate_x,
    translate_y,
    rotate,
    brightness,
    color,
    contrast,
    sharpness,
    posterize,
    solarize,
    autocontrast,
    equalize,
  };
  static constexpr int kinds = 14;

  bool moves_pixels() const { return kind >= Kind::shear_x && kind <= Kind::rotate; }
  bool is_signed() const { return kind >= Kind::shear_x && kind <= Kind::sharpness; }

  Kind kind;
  /// A slope, whole pixels, degrees, a factor less 1, bits or a threshold.
  double magnitude;
};

// These give the op's magnitude before any change of sign.
double magnitude_of(const step::RandAugment& augment, AugmentOp::Kind kind, Size2d image);
double magnitude_of(const step::TrivialAugmentWide& augment, AugmentOp::Kind kind, int64_t bin);

/// `bytes` has dense rows, and 1 or 3 channels unless the op moves pixels.
Tensor apply_op(const Tensor& bytes, const AugmentOp& op, InterpolationMode interpolation, double fill);

}  // namespace wick::data
