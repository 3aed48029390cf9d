// Batch norm folded into the 1x1 convolution before it, in training. The convolution is linear, so the
// statistics of its result follow from those of its input, and so do the gradients. The result itself is
// never stored.
#pragma once

#include <span>

#include "wick/ops/kernels/batch_norm.h"
#include "wick/ops/size2d.h"

namespace wick {

/// What one pair keeps for its backward pass. It has R pixels, C channels and K filters, and both C and K are
/// multiples of 8. The first three tensors have the images' type, and the rest float32. All are row-major.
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

/// One pair in the forward pass.
struct FoldedTerm {
  FoldedConv conv;
  AffineNorm norm;
  RunningStatistics running;
  /// [C, C] in float32: room for the input's second moments, in the back end's own form.
  Tensor moments;
};

/// Any of them may be unwanted.
struct FoldedConvGradients {
  GradOut weight;
  GradOut norm_weight;
  GradOut norm_bias;
  Tensor input{};  ///< [R, C]
};

/// The number of equal parts in which a GPU sums the products of the input's channels, or 0 if only very
/// short parts are equal. Tensor cores round their sums towards zero, so a long sum would bias the variance.
inline int64_t count_moment_parts(int64_t rows, int64_t channels) {
  constexpr int64_t longest = 8192;
  for (int64_t parts = ceil_div(rows, longest); rows / parts >= 8 * channels; ++parts) {
    if (rows % parts == 0) return parts;
  }
  return 0;
}

/// Images are dense, channels-last and never empty. They are bfloat16 on a GPU, and float32 on the CPU.
struct ConvBatchNormKernels : KernelFamily {
  static const ConvBatchNormKernels& cpu();
  static const ConvBatchNormKernels& cuda();

  /// Prepares a term for forward(), and returns false if rounding would cost it too many digits.
  virtual bool find_moments(const FoldedTerm& term) const = 0;
  /// Whether a ReLU saves its mask. If not, it saves its result.
  virtual bool needs_mask() const { return true; }
  /// Fills the rest of each term's `conv`, and moves its `running`. y = epilogue(the sum of the terms), with
  /// no bias and no formula. A GPU also takes two terms, without a residual.
  virtual void forward(std::span<const FoldedTerm> terms, const Epilogue& epilogue,
                       const Tensor& y) const = 0;

  /// Takes `grad` back through the activation into `out`, which may be `grad`, and sums each channel of that
  /// into `sums`. Without an activation, `out` is undefined.
  virtual void gradient_sums(const Tensor& grad, const Epilogue& epilogue, const Tensor& out,
                             const Tensor& sums) const = 0;
  /// For such a `grad`, as [R, K], and its `sums`.
  virtual void backward(const FoldedConv& conv, const Tensor& grad, const Tensor& sums,
                        const FoldedConvGradients& out) const = 0;
};

/// A GPU also folds a convolution that has a stride, on a copy of the pixels that it reaches.
struct StrideKernels : KernelFamily {
  static const StrideKernels& cuda();

  virtual void subsample(const Tensor& x, Size2d stride, const Tensor& picked) const = 0;
  /// The reverse, with zeros in the other pixels.
  virtual void spread(const Tensor& picked, Size2d stride, const Tensor& x) const = 0;
};

}  // namespace wick
