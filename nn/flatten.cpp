#include "wick/nn/flatten.h"

#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"

namespace wick::nn {

Tensor Flatten::forward(const Tensor& x) { return flatten(x, start_dim_, end_dim_); }

std::string Flatten::extra_repr() const {
  return fmt::format("start_dim={}, end_dim={}", start_dim_, end_dim_);
}

}  // namespace wick::nn
