// Limiting gradients in place, between backward() and step(). Parameters without one are passed over.
#pragma once

#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::optim {

/// Scales the gradients so that their norm, taken as one vector, is at most `max_norm`. Returns the norm
/// before scaling, on their device, so the host does not wait for it. `norm_type` may be infinity.
Tensor clip_grad_norm_(const std::vector<Tensor>& params, double max_norm, double norm_type = 2);

/// Clamps each element to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& params, double clip_value);

}  // namespace wick::optim
