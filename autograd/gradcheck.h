// Checking gradients against finite differences.
#pragma once

#include <functional>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::autograd {

struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Compares the whole Jacobian of `function` with central differences, for each input that needs a gradient,
/// and throws an Error naming the first entry that differs. Those inputs must be float64. They are nudged in
/// place and restored, so `function` may as well reach them another way, as a module does its parameters.
void gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
               const std::vector<Tensor>& inputs, const GradcheckOptions& options = {});

}  // namespace wick::autograd
