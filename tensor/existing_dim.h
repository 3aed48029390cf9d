// The check of a dimension for ops that cut a tensor along it.
#pragma once

#include "wick/tensor/check.h"

namespace wick {

/// As wrap_dim(), but it refuses a tensor without dimensions.
inline int64_t existing_dim(std::string_view op, const Tensor& x, int64_t dim) {
  if (x.dim() == 0) fail(op, "input [] has no dimensions, but at least 1 is expected");
  return wrap_dim(op, dim, x.shape());
}

}  // namespace wick
