// Muon, as in torch.optim: SGD with momentum, whose update of each matrix is made nearly orthogonal.
#pragma once

#include <array>

#include "wick/optim/fused.h"

namespace wick::optim {

/// What multiplies the rate of a matrix of R rows and C columns.
enum class AdjustLR : uint8_t {
  original,         ///< sqrt(max(1, R / C)).
  match_rms_adamw,  ///< 0.2 sqrt(max(R, C)), with which AdamW's rate and decay serve.
};

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  /// Those of X, (X X^T) X and (X X^T)^2 X in each Newton-Schulz step.
  std::array<double, 3> ns_coefficients = {3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  AdjustLR adjust_lr_fn = AdjustLR::original;
};

/// It takes matrices, and filters as matrices with a row for each output channel. Give biases and norms to
/// another optimiser. The Newton-Schulz steps are in bfloat16, unless the parameter is float64.
class Muon : public detail::FusedOptimizer {
 public:
  explicit Muon(const std::vector<Tensor>& params, const MuonOptions& options = {});
  explicit Muon(const std::vector<ParamGroup>& groups, const MuonOptions& options = {});
};

}  // namespace wick::optim
