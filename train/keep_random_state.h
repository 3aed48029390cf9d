// A scope that leaves the program's random numbers where they were.
#pragma once

#include "wick/tensor/random.h"

namespace wick::training {

class KeepRandomState {
 public:
  KeepRandomState() = default;
  ~KeepRandomState() { set_rng_state(state_); }
  KeepRandomState(const KeepRandomState&) = delete;
  KeepRandomState& operator=(const KeepRandomState&) = delete;

 private:
  Tensor state_ = get_rng_state();
};

}  // namespace wick::training
