// One group of a fused optimiser: its parameters, their state, and the step that updates them.
#pragma once

#include <optional>
#include <vector>

#include "wick/optim/method.h"

namespace wick::optim::detail {

class FusedGroup {
 public:
  FusedGroup(const Method& method, const std::vector<Tensor>& params, const Hyperparameters& settings);

  const std::vector<Tensor>& params() const { return params_; }
  const Hyperparameters& settings() const { return settings_; }
  /// Checks the settings and uploads them at once, so that a captured step sees them.
  void set_settings(const Hyperparameters& settings);

  /// Makes state and scratch where they are lacking or the parameter has moved, and throws if the group
  /// cannot be updated. Once steps are steady it allocates and uploads nothing.
  void prepare();
  /// Call it after prepare(), under NoGrad.
  void update();

  std::vector<ParamState> states;
  std::optional<double> initial_lr;

 private:
  /// Dense stand-ins for a parameter or gradient that the kernel cannot take as it is; usually undefined.
  struct Scratch {
    Tensor param;
    Tensor grad;
  };

  void prepare_param(size_t index);

  const Method* method_;
  std::vector<Tensor> params_;
  std::vector<Scratch> scratch_;
  Hyperparameters settings_;
  Tensor device_settings_;
};

}  // namespace wick::optim::detail
