// The activations that can be fused into the op before them.
#pragma once

#include <cstdint>

namespace wick {

/// Asks conv2d, linear, batch_norm or max_pool2d to apply an activation to its result, which saves a pass
/// over memory. Values and gradients are those of the two ops in turn.
enum class Activation : uint8_t {
  none,
  relu,
  relu6,
  sigmoid,
  tanh,
  silu,
  hardsigmoid,
  hardswish,
  gelu,
  gelu_tanh
};

}  // namespace wick
