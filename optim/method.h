// What tells one fused optimiser from another: its kernel, its state and the settings that it takes.
#pragma once

#include <span>
#include <string_view>

#include "wick/optim/kernels.h"

namespace wick::optim::detail {

struct Setting {
  std::string_view name;
  double Hyperparameters::* value;
};

/// A tensor that the method keeps for each parameter.
struct Moment {
  bool is_used(const Hyperparameters& settings) const {
    return asked_for_by == nullptr || settings.*asked_for_by != 0;
  }

  std::string_view name;
  /// If there is such a setting, the moment is neither made nor updated while that is 0.
  double Hyperparameters::* asked_for_by = nullptr;
};

struct Method {
  std::string_view name;
  void (OptimKernels::*kernel)(std::span<const Slot>, const Tensor&) const;
  // The settings and the moments have the names that a state dict gives them.
  std::span<const Setting> settings;
  /// A parameter has no state until the first of these is used.
  std::span<const Moment> moments;
  /// Throws unless the method can run with these settings.
  void (*check)(std::string_view op, const Hyperparameters& settings);
  /// If there is one, it changes each slot before the kernel gets it.
  void (*precondition)(Slot& slot, const Hyperparameters& settings) = nullptr;
  /// Parameters with fewer dimensions are refused.
  int64_t least_dims = 0;
};

}  // namespace wick::optim::detail
