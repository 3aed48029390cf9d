// Reduction kernels. The op has folded the input into a row-major [outer, n, inner], to be reduced over n.
#pragma once

#include "wick/ops/kernels/elementwise.h"

namespace wick {

struct Folded {
  explicit Folded(const Tensor& x) : outer(x.size(0)), n(x.size(1)), inner(x.size(2)) {}
  Folded(int64_t outer, int64_t n, int64_t inner) : outer(outer), n(n), inner(inner) {}

  int64_t outer;
  int64_t n;
  int64_t inner;
};

/// Results are dense, with their elements in the order [outer, inner], or [outer, k] for topk.
struct ReduceKernels : KernelFamily {
  static const ReduceKernels& cpu();
  static const ReduceKernels& cuda();

  /// out = sum / divisor. `out` has the type of a floating `x`, or else is int64 and is not divided.
  virtual void sum(const Tensor& x, double divisor, const Tensor& out) const = 0;
  /// n is at least 1. The first NaN wins, or else the first of the extremes.
  virtual void extreme(const Tensor& x, bool largest, const Tensor& values, const Tensor& indices) const = 0;
  /// inner is 1. Sorted as by ranks_before().
  virtual void topk(const Tensor& x, int64_t k, bool largest, const Tensor& indices) const = 0;
};

namespace math {

/// Whether `candidate` displaces `best`, which came earlier.
template <class T>
WICK_HOST_DEVICE bool is_more_extreme(T candidate, T best, bool largest) {
  return !is_nan(best) && (is_nan(candidate) || (largest ? candidate > best : candidate < best));
}

/// The order of topk: NaN is the largest value, and equal values go by index.
template <class T>
WICK_HOST_DEVICE bool ranks_before(T a, int64_t index_a, T b, int64_t index_b, bool largest) {
  if (is_more_extreme(a, b, true)) return largest;
  if (is_more_extreme(b, a, true)) return !largest;
  return index_a < index_b;
}

}  // namespace math
}  // namespace wick
