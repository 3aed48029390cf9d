// The ways to convolve on the CPU. conv.cpp picks one without timing, so that runs repeat exactly.
#pragma once

#include "wick/ops/kernels/conv.h"

namespace wick::cpu {

/// As ConvKernels, without the ReLU.
struct ConvAlgorithm : KernelFamily {
  /// Patches are copied into matrices. It alone takes float64.
  static const ConvAlgorithm& im2col();
  /// oneDNN, where the build has it and it has more than its reference kernel; else im2col.
  static const ConvAlgorithm& library();
  static const ConvAlgorithm& direct();
  static const ConvAlgorithm& depthwise();
  static const ConvAlgorithm& winograd();
  /// With larger tiles, for bfloat16 alone.
  static const ConvAlgorithm& large_winograd();
  /// Whichever is chosen for with_whole_panels(), on copies.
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

/// With the fewest channels more that fill whole panels. It needs AVX2.
ConvShape with_whole_panels(ConvShape shape);

/// The part of direct() that has a file of its own.
void direct_weight_gradient(const ConvShape& shape, const Tensor& grad, const Tensor& x, const GradOut& out);

}  // namespace wick::cpu
