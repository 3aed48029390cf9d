// How an op that changes a shape lays out its result.
#pragma once

#include "wick/tensor/tensor.h"

namespace wick {

/// Channels-last for such an image and for any part of one, and otherwise row-major.
inline MemoryFormat memory_format_of(const Tensor& x) {
  const bool is_channels_last = x.dim() == 4 && x.size(1) > 1 && x.strides()[1] == 1 && !x.is_contiguous();
  return is_channels_last ? MemoryFormat::channels_last : MemoryFormat::contiguous;
}

}  // namespace wick
