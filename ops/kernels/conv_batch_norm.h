// Batch norm folded into the 1x1 convolution before it, in training. The convolution is linear, so the
// statistics of its result follow from those of its input, and so do the gradients. The result itself is
// never stored. Only a GPU has these kernels.
#pragma once

#include "wick/ops/kernels/batch_norm.h"
#include "wick/ops/size2d.h"

namespace wick {

/// What one pair keeps for its backward pass. It has R pixels, C channels and K filters, and both C and K are
/// multiples of 8. The first three tensors are bfloat16, and the rest float32. All are row-major.
struct FoldedConv {
  Tensor input;   ///< [R, C]
  Tensor weight;  ///< [K, C]
  /// [K, C]: each filter times its scale.
  Tensor folded;
  Tensor input_mean;  ///< [C]
  /// [K, C]: of each channel of the convolution's result with each of its input.
  Tensor covariance;
  Tensor inverse_deviation;  ///< [K]
  /// [K]: the inverse deviation times the batch norm's weight.
  Tensor scale;
};

/// Either tensor may be undefined.
struct AffineNorm {
  Tensor weight;
  Tensor bias;
  double eps;
};

/// Any of them may be unwanted.
struct FoldedConvGradients {
  GradOut weight;
  GradOut norm_weight;
  GradOut norm_bias;
  Tensor input{};  ///< [R, C]
};

/// Images are dense, channels-last and bfloat16, and never empty.
struct ConvBatchNormKernels : KernelFamily {
  static const ConvBatchNormKernels& cuda();

  /// Copies the pixels of `x` that a stride reaches to `picked`.
  virtual void subsample(const Tensor& x, Size2d stride, const Tensor& picked) const = 0;
  /// The reverse, with zeros in the other pixels.
  virtual void spread(const Tensor& picked, Size2d stride, const Tensor& x) const = 0;

  /// Fills all of `conv` but its input and weight, and moves `running`. The input's rows are summed in
  /// `parts` of equal length. `y` [R, K] gets the normalised result, less a remainder for each channel: the
  /// part of the shift that one bfloat16 cannot hold. That goes to `remainder` [K], also in bfloat16.
  virtual void forward(const FoldedConv& conv, int64_t parts, const AffineNorm& norm,
                       const RunningStatistics& running, const Tensor& y, const GradOut& remainder) const = 0;
  /// y = epilogue(y), for an activation that is no formula.
  virtual void finish(const Epilogue& epilogue, const Tensor& y) const = 0;

  /// Takes `grad` back through a `mask` into `out`, which may be `grad`, and sums each channel of that into
  /// `sums`. Without a mask, `out` is undefined.
  virtual void gradient_sums(const Tensor& grad, const Tensor& mask, const Tensor& out,
                             const Tensor& sums) const = 0;
  /// For such a `grad`, as [R, K], and its `sums`.
  virtual void backward(const FoldedConv& conv, const Tensor& grad, const Tensor& sums,
                        const FoldedConvGradients& out) const = 0;
};

}  // namespace wick
