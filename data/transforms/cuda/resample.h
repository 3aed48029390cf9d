// The kernel that resizes a photo along one axis, with the very arithmetic of cpu/resize.cpp.
#pragma once

#include "wick/data/images/exif.h"
#include "wick/data/transforms/pixel_maths.h"
#include "wick/tensor/tensor.h"

namespace wick::data {

struct ResamplePass {
  /// Whether it goes down the columns, or else along the rows.
  bool is_down = false;
  Filter<double> filter{};
  /// Place i of the result is the filter's output `first + direction * i`.
  int64_t first = 0;
  int64_t direction = 1;
  bool greys_input = false;
  bool greys_output = false;
};

/// Queues the pass over the image that `walk` picks from the RGB bytes `from`. `to` is dense uint8 [H, W, C],
/// with three channels or the first alone.
void resample(const ResamplePass& pass, const Tensor& from, const PixelWalk& walk, const Tensor& to);

}  // namespace wick::data
