// A depthwise convolution for inference, with the work before and after it that it can take on.
#pragma once

#include "wick/ops/cpu/packed_direct.h"

namespace wick::cpu {

struct DepthwiseCall {
  /// Whether a direct convolution of this shape can be the source.
  static bool can_follow(const ConvShape& dense);

  void run(const Tensor& x) const;
  /// The source is computed a few rows at a time, which are used up while they are in the cache.
  void run(const DirectProducts& source) const;

  ConvShape shape;
  /// As PackedConv::depthwise() packs them.
  const float* filters;
  FoldedEpilogue epilogue;
  /// Null, or where the result's sum_lines() go.
  float* line_sums = nullptr;
};

}  // namespace wick::cpu
