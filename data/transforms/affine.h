// Affine maps of an image's plane, in which the first pixel covers [0, 1) x [0, 1).
#pragma once

#include <array>

#include "wick/ops/size2d.h"

namespace wick::data {

/// A place as {x, y}.
using Point = std::array<double, 2>;

inline Point middle_of(Size2d image) {
  return {static_cast<double>(image.width) / 2, static_cast<double>(image.height) / 2};
}

/// Leads from a place in a warped image back to its place in the original.
struct InverseAffine {
  /// One coordinate of the original.
  struct Row {
    double operator()(double x, double y) const { return per_x * x + per_y * y + offset; }

    double per_x;
    double per_y;
    double offset;
  };

  Row x;
  Row y;
};

/// The arguments of torchvision's functional affine(). Angles are in degrees, and `angle` is clockwise.
struct AffineParams {
  double angle = 0;
  Point translation{};
  double scale = 1;
  Point shear{};
  Point center{};
};

InverseAffine inverse_affine(const AffineParams& params);
/// Here, as in torchvision's rotate(), the angle is anticlockwise.
InverseAffine inverse_rotation(double degrees, Point center);

}  // namespace wick::data
