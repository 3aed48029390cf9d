#include "wick/nn/models/pretrained/positions.h"

#include <cmath>

#include "wick/ops/autocast.h"
#include "wick/ops/interpolate.h"
#include "wick/ops/reshape.h"

namespace wick::nn::models::pretrained {
namespace {

/// The side of the grid of patches, or 0 if the shape has none.
int64_t grid_side(const Shape& shape) {
  if (shape.size() != 3 || shape[0] != 1 || shape[1] < 2) return 0;
  const int64_t side = std::llround(std::sqrt(shape[1] - 1));
  return side * side + 1 == shape[1] ? side : 0;
}

InterpolateOptions options_of(Library library, int64_t from, int64_t to) {
  constexpr InterpolateMode mode = InterpolateMode::bicubic;
  // Meta's code gives a scale, with a tenth of a patch added against rounding, and that moves the samples.
  if (library == Library::meta)
    return {.scale_factor = (static_cast<double>(to) + 0.1) / static_cast<double>(from), .mode = mode};
  return {.size = to,
          .mode = mode,
          .align_corners = library == Library::torchvision,
          .antialias = library == Library::timm};
}

}  // namespace

Tensor resample_positions(const Tensor& positions, const Shape& wanted, Library library) {
  const int64_t from = grid_side(positions.shape());
  const int64_t to = grid_side(wanted);
  if (from == 0 || to == 0 || from == to || positions.size(2) != wanted[2]) return positions;
  const Autocast full_precision(false);
  const Tensor all = positions.dtype() == DType::float64 ? positions : positions.to(DType::float32);
  const Tensor grid = all.slice(1, 1, all.size(1)).reshape({1, from, from, wanted[2]}).permute({0, 3, 1, 2});
  const Tensor resampled = interpolate(grid, options_of(library, from, to));
  return cat({all.slice(1, 0, 1), resampled.permute({0, 2, 3, 1}).reshape({1, to * to, wanted[2]})}, 1);
}

}  // namespace wick::nn::models::pretrained
