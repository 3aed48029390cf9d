// Gradients as return values.
#pragma once

#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::autograd {

struct GradOptions {
  /// The gradient of the output; not needed if it has a single element.
  Tensor grad_output{};
  bool retain_graph = false;
  /// Return an undefined tensor for an input that the output does not depend on, instead of throwing.
  bool allow_unused = false;
};

/// The gradient of `output` for each of `inputs`. No tensor's grad() changes.
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

}  // namespace wick::autograd
