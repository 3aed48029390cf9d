// Float32 convolution for inference, on filters that are packed once.
#pragma once

#include "wick/ops/cpu/folded_epilogue.h"
#include "wick/ops/kernels/conv.h"

namespace wick::cpu {

struct PackedConv : KernelFamily {
  static const PackedConv& direct();
  static const PackedConv& depthwise();
  /// This one transforms the filters in registers, and needs AVX-512's 32.
  static const PackedConv& fused_winograd();
  /// This is the method of training, less its packing.
  static const PackedConv& winograd();
  /// Null if there is none for this shape and CPU.
  static const PackedConv* choose(const ConvShape& shape);

  virtual bool takes(const ConvShape& shape) const = 0;
  /// `weight` is dense and channels-last, and may be a linear layer's.
  virtual Tensor pack(const Tensor& weight) const = 0;
  /// `x` and `y` are dense and channels-last, and `y` is the epilogue's.
  virtual void convolve(const ConvShape& shape, const Tensor& x, const Tensor& filters,
                        const FoldedEpilogue& epilogue, const Tensor& y) const = 0;
};

namespace winograd {

struct Tiles;
/// Applies the epilogue in place to so many columns of these tiles, while they are in the cache.
void apply(const FoldedEpilogue& epilogue, const Tiles& tiles, int64_t columns);

}  // namespace winograd
}  // namespace wick::cpu
