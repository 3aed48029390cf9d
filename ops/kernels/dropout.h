// The dropout kernel.
#pragma once

#include "wick/tensor/philox.h"

namespace wick {

/// Element 4 i + j is decided by word j of words(key, i).
struct DropoutRule {
  DropoutRule(double p, int64_t rank)
      : threshold(static_cast<uint32_t>(p < 1 ? p * 0x1p32 : 0)),
        scale(p < 1 ? 1 / (1 - p) : 0),
        first_position(static_cast<uint64_t>(rank) << 32U) {}

  WICK_HOST_DEVICE RandomWords words(const RandomKey& key, int64_t i) const {
    return random_words(key, first_position + i);
  }

  template <class T>
  WICK_HOST_DEVICE T factor(uint32_t word) const {
    return word >= threshold ? static_cast<T>(scale) : 0;
  }

  uint32_t threshold;
  double scale;
  uint64_t first_position;
};

struct DropoutKernels : KernelFamily {
  static const DropoutKernels& cpu();
  static const DropoutKernels& cuda();

  /// The mask of `count` elements, which serves both passes. Its form is the back end's own affair: a GPU's
  /// is the key itself, from which it draws in each pass.
  virtual Tensor draw(DropoutRule rule, const Tensor& key, int64_t count) const = 0;
  /// y = x * factor, for dense tensors in one order, whose elements are counted as they lie in memory.
  virtual void apply(DropoutRule rule, const Tensor& mask, const Tensor& x, const Tensor& y) const = 0;
  /// The same for row-major [N, C, H, W] that are not empty, whose elements are counted as if they were
  /// channels-last.
  virtual void apply_to_planes(DropoutRule rule, const Tensor& mask, const Tensor& x,
                               const Tensor& y) const = 0;
};

}  // namespace wick
