// RMSprop, with PyTorch's arithmetic.
#pragma once

#include "wick/optim/fused.h"

namespace wick::optim {

struct RMSpropOptions {
  double lr = 1e-2;
  /// The share of the running means that each step keeps.
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  /// Divides the gradient by its standard deviation, and not by its root mean square.
  bool centered = false;
  bool maximize = false;
};

class RMSprop : public detail::FusedOptimizer {
 public:
  explicit RMSprop(const std::vector<Tensor>& params, const RMSpropOptions& options = {});
  explicit RMSprop(const std::vector<ParamGroup>& groups, const RMSpropOptions& options = {});
};

}  // namespace wick::optim
