// Resizing [N, C, H, W] or [C, H, W], to a channels-last result.
#pragma once

#include "wick/ops/size2d.h"
#include "wick/tensor/tensor.h"

namespace wick {

enum class InterpolateMode : uint8_t { nearest, bilinear, bicubic };

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  Size2d size = 0;
  double scale_factor = 0;
  InterpolateMode mode = InterpolateMode::nearest;
  /// Only for bilinear and bicubic, without `antialias`.
  bool align_corners = false;
  /// Uses Pillow's bilinear or bicubic filter, which widens as the image shrinks.
  bool antialias = false;
};

Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace wick
