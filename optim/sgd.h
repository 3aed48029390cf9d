// Stochastic gradient descent, with PyTorch's arithmetic.
#pragma once

#include "wick/optim/fused.h"

namespace wick::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGD : public detail::FusedOptimizer {
 public:
  explicit SGD(const std::vector<Tensor>& params, const SGDOptions& options = {});
  explicit SGD(const std::vector<ParamGroup>& groups, const SGDOptions& options = {});
};

}  // namespace wick::optim
