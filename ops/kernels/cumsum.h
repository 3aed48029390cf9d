// The kernel of running sums.
#pragma once

#include "wick/tensor/backend.h"

namespace wick {

struct CumsumKernels : KernelFamily {
  static const CumsumKernels& cpu();
  static const CumsumKernels& cuda();

  /// Adds to each element, in place, all that come before it along n. `x` is an [outer, n, inner] of a
  /// compute type that is not empty. It is row-major, except that n's stride is negative for a sum from the
  /// end.
  virtual void cumsum(const Tensor& x) const = 0;
};

}  // namespace wick
