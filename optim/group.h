// One group of a fused optimiser: its parameters, their state, and their slots in a step.
#pragma once

#include <optional>
#include <vector>

#include "wick/optim/method.h"

namespace wick::optim::detail {

class FusedGroup {
 public:
  FusedGroup(const Method& method, const std::vector<Tensor>& params, const Hyperparameters& settings,
             double lr_scale);

  const std::vector<Tensor>& params() const { return params_; }
  const Hyperparameters& settings() const { return settings_; }
  void set_settings(const Hyperparameters& settings);
  double lr_scale() const { return lr_scale_; }
  /// `settings` with the rate at which this group moves.
  Hyperparameters scaled(Hyperparameters settings) const;

  /// Makes state and scratch where they are lacking or the parameter has moved, and throws if the group
  /// cannot be updated. Once steps are steady it allocates nothing.
  void prepare();
  /// That of the parameters in which prepare() found gradients, if there were any.
  std::optional<Device> device() const { return device_; }
  /// Adds a slot for each of them, in the group with this `number`. Call it under NoGrad.
  void add_slots(int64_t number, std::vector<Slot>& slots) const;
  /// After the kernel, copies each updated stand-in to its parameter.
  void unstage() const;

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
  double lr_scale_;
  std::optional<Device> device_;
};

}  // namespace wick::optim::detail
