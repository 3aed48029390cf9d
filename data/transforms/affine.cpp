#include "wick/data/transforms/affine.h"

#include <cmath>
#include <numbers>

namespace wick::data {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

/// Gives a linear map the offsets with which it leads from `center` + `translation` back to `center`.
InverseAffine anchored(InverseAffine linear, Point center, Point translation) {
  const double x = -center[0] - translation[0];
  const double y = -center[1] - translation[1];
  linear.x.offset = linear.x(x, y) + center[0];
  linear.y.offset = linear.y(x, y) + center[1];
  return linear;
}

}  // namespace

InverseAffine inverse_affine(const AffineParams& params) {
  // The image is sheared along x and then along y, and is then scaled and turned.
  const double turn = radians(params.angle);
  const double slope = std::tan(radians(params.shear[0]));
  const double tilt = radians(params.shear[1]);
  const Point x_axis{std::cos(turn - tilt) / std::cos(tilt), std::sin(turn - tilt) / std::cos(tilt)};
  const Point y_axis{-x_axis[0] * slope - std::sin(turn), -x_axis[1] * slope + std::cos(turn)};
  // Shearing and turning keep areas, so the determinant of these axes is 1.
  const double scale = params.scale;
  return anchored({{y_axis[1] / scale, -y_axis[0] / scale, 0}, {-x_axis[1] / scale, x_axis[0] / scale, 0}},
                  params.center, params.translation);
}

InverseAffine inverse_rotation(double degrees, Point center) {
  // Pillow rounds these too, which makes quarter turns exact.
  const auto rounded = [](double value) { return std::rint(value * 1e15) / 1e15; };
  const double turn = radians(degrees - 360 * std::floor(degrees / 360));
  const double cos = rounded(std::cos(turn));
  const double sin = rounded(std::sin(turn));
  return anchored({{cos, -sin, 0}, {sin, cos, 0}}, center, {});
}

}  // namespace wick::data
