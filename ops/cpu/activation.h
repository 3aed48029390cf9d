// The activations that have a formula, on a block that is in the cache. They are compiled once, and not into
// each kernel that fuses them.
#pragma once

#include "wick/ops/kernels/activation.h"

namespace wick::cpu {

/// `y` may be `x`.
template <class T>
void activate_block(Activation activation, int64_t count, const T* x, T* y);

/// `saved` is what the activation saves. `out` may be either operand.
template <class T>
void activation_gradient_block(Activation activation, int64_t count, const T* grad, const T* saved, T* out);

}  // namespace wick::cpu
