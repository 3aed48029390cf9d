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

struct Method {
  std::string_view name;
  void (OptimKernels::*kernel)(std::span<const Slot>, const Tensor&) const;
  // The settings and the moments have the names that a state dict gives them.
  std::span<const Setting> settings;
  std::span<const std::string_view> moments;
  /// SGD keeps no state while its momentum is 0.
  bool always_has_state;
  /// Throws unless the method can run with these settings.
  void (*check)(std::string_view op, const Hyperparameters& settings);
};

}  // namespace wick::optim::detail
