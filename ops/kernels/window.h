// A window that slides along one axis of an image, as in convolution and pooling.
#pragma once

#include <compare>

#include "wick/tensor/backend.h"

namespace wick {

/// The integers from `begin` up to but not including `end`.
struct Span {
  int64_t begin;
  int64_t end;
};

struct Window {
  int64_t in;
  int64_t out;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;

  /// The input position under tap `tap` at output position `position`. It may lie in the padding.
  WICK_HOST_DEVICE int64_t source(int64_t position, int64_t tap) const {
    return position * stride - padding + tap * dilation;
  }

  /// The taps that do not.
  WICK_HOST_DEVICE Span taps_inside(int64_t position) const {
    const int64_t first = source(position, 0);
    const int64_t begin = first < 0 ? (dilation - 1 - first) / dilation : 0;
    const int64_t end = first < in ? ceil_div(in - first, dilation) : 0;
    return {begin, end < kernel ? end : kernel};
  }

  auto operator<=>(const Window&) const = default;
};

}  // namespace wick
