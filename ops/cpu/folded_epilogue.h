// What inference does to a convolution's sums while they are in the cache.
#pragma once

#include "wick/ops/activation.h"
#include "wick/ops/kernels/window.h"

namespace wick::cpu {

/// y = activation(sum * scale + shift + residual). The scale and the shift hold the bias and any batch norm.
struct FoldedEpilogue {
  /// Writes these columns of these pixels. `sums` holds just those, with `pitch` between pixels.
  /// Each of those is whole vectors of 16, of which only the last of all the channels may be partly used.
  void apply(const float* sums, int64_t pitch, Span pixels, Span columns) const;
  /// The same for sums that lie in `y`. The columns must be a multiple of 16.
  void apply_in_place(Span pixels, Span columns) const {
    apply(y + pixels.begin * channels + columns.begin, channels, pixels, columns);
  }

  const float* scale;
  const float* shift;
  /// Like `y`, or null.
  const float* residual;
  Activation activation;
  /// [pixels, channels].
  float* y;
  int64_t channels;
};

}  // namespace wick::cpu
