// The matrix product kernel.
#pragma once

#include "wick/ops/kernels/epilogue.h"

namespace wick {

/// How a BLAS sees the last two dimensions of a tensor.
struct MatrixLayout {
  /// Whether it is the columns, not the rows, whose elements are adjacent.
  bool transposed;
  /// Elements from the start of one such row or column to the next.
  int64_t leading;
};

bool has_matrix_layout(const Tensor& x);
/// For a tensor that has one.
MatrixLayout matrix_layout(const Tensor& x);

struct MatmulKernels : KernelFamily {
  static const MatmulKernels& cpu();
  static const MatmulKernels& cuda();

  /// Whether B below may be several dimensions, each with a stride of its own, as it is for heads.
  virtual bool takes_nested_batches() const = 0;

  /// out = epilogue(a b), for a [B, M, K] and b [B, K, N] that have a matrix_layout() and any stride
  /// between matrices. `out` is row-major, and all are of one floating type. Accumulating excludes an
  /// epilogue.
  virtual void multiply(const Tensor& a, const Tensor& b, const Epilogue& epilogue,
                        const GradOut& out) const = 0;
};

}  // namespace wick
