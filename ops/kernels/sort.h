// The kernel that sorts rows.
#pragma once

#include "wick/ops/kernels/elementwise.h"

namespace wick {

struct SortKernels : KernelFamily {
  static const SortKernels& cpu();
  static const SortKernels& cuda();

  /// Writes each row's places in the order of their sort_key(), and equal ones in their own order. `x` is a
  /// row-major [rows, n] of a compute type and is not empty, and `indices` is dense in the same way.
  virtual void argsort(const Tensor& x, bool descending, const Tensor& indices) const = 0;
};

namespace math {

/// An integer that is lower for a value that comes earlier. All NaNs are equal, and so are both zeros.
template <class T>
WICK_HOST_DEVICE int64_t sort_key(T value, bool descending) {
  int64_t key = INT64_MAX;
  if constexpr (std::is_integral_v<T>) {
    key = value;
  } else if (!is_nan(value)) {
    // The bits of a real without its sign rise with its size.
    const T size = std::abs(value);
    std::conditional_t<sizeof(T) == sizeof(int32_t), int32_t, int64_t> bits = 0;
    memcpy(&bits, &size, sizeof bits);
    key = value < 0 ? -bits : bits;
  }
  return descending ? ~key : key;
}

}  // namespace math
}  // namespace wick
