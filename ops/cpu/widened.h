// For the CPU's kernels that take bfloat16 by way of float32.
#pragma once

#include "wick/tensor/backend.h"
#include "wick/tensor/layout.h"

namespace wick::cpu {

/// A float32 copy of a bfloat16 tensor; any other tensor as it is.
inline Tensor widened(const Tensor& x) {
  return x.defined() && x.dtype() == DType::bfloat16 ? in_dtype(x, DType::float32) : x;
}

/// Calls `body.operator()<T>(out)` with T as float or double, and rounds the result if `out` is bfloat16.
template <class Body>
void with_wide_result(const GradOut& out, const Body& body) {
  if (out.tensor.dtype() == DType::float64) return body.template operator()<double>(out);
  if (out.tensor.dtype() == DType::float32) return body.template operator()<float>(out);
  const GradOut wide{out.accumulate ? widened(out.tensor) : allocate_like(out.tensor, DType::float32),
                     out.accumulate};
  body.template operator()<float>(wide);
  copy_into(out.tensor, wide.tensor);
}

}  // namespace wick::cpu
