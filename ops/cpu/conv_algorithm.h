// The ways to convolve on the CPU. conv.cpp picks one without timing, so that runs repeat exactly.
#pragma once

#include "wick/ops/kernels/conv.h"

namespace wick::cpu {

/// The three passes of ConvKernels, with a bias but no other epilogue.
struct ConvAlgorithm : KernelFamily {
  /// This one copies patches into matrices, and is the only one that takes float64.
  static const ConvAlgorithm& im2col();
  /// This is oneDNN, if the build has it and it has a fast kernel for the shape. Otherwise it is im2col.
  static const ConvAlgorithm& library();
  static const ConvAlgorithm& direct();
  /// This one is for a few input channels.
  static const ConvAlgorithm& thin();
  static const ConvAlgorithm& depthwise();
  static const ConvAlgorithm& winograd();
  /// This one has larger tiles, and takes only bfloat16.
  static const ConvAlgorithm& large_winograd();
  /// This one copies the operands into the shape of with_whole_panels(), and runs the choice for that shape.
  static const ConvAlgorithm& padded();
  static const ConvAlgorithm& choose(const ConvShape& shape, ConvPass pass, DType dtype);

  virtual bool takes(const ConvShape& /*shape*/, ConvPass /*pass*/) const { return true; }
  virtual bool takes_bfloat16() const { return false; }

  virtual void forward(const ConvShape& shape, const Tensor& x, const Tensor& weight, const Tensor& bias,
                       const Tensor& y) const = 0;
  virtual void input_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& weight,
                              const GradOut& out) const = 0;
  virtual void weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x,
                               const GradOut& out) const = 0;
};

/// The shape with its channels rounded up to fill whole panels. It needs AVX2.
ConvShape with_whole_panels(ConvShape shape);

/// The parts of direct() and thin() that have files of their own.
void direct_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);
void thin_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);

}  // namespace wick::cpu
