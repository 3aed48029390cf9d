// Telling whether two tensors are one view of one buffer.
#pragma once

#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick {

/// Whether each element of one is the same memory as that element of the other. An undefined one is not.
inline bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() && impl(a).storage == impl(b).storage &&
         impl(a).offset == impl(b).offset && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         has_strides(a, b.strides());
}

}  // namespace wick
