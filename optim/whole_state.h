// The state of any optimiser with that of its schedules, for a checkpoint.
#pragma once

#include "wick/optim/optimizer.h"

namespace wick::optim {

/// Wick's optimisers save their schedules themselves. A user's own knows nothing of them, so this adds them.
class WholeState {
 public:
  explicit WholeState(Optimizer& optimizer) : optimizer_(&optimizer) {}

  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  /// Takes the position from a schedule's own state, unless its rates show that it drove another optimiser.
  bool adopt_schedule(const StateDict& state);

 private:
  Optimizer* optimizer_;
};

}  // namespace wick::optim
