// The launches and the memory traffic of the recipes' steps, from the emulator's log. Nothing is computed.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "wick/tensor/tensor.h"

namespace wick::test {

struct Cost {
  /// Wick's kernels, and calls of cuDNN and cuBLASLt.
  int64_t launches = 0;
  /// Each operand of each launch once, or twice if it is both read and written.
  int64_t bytes = 0;
};

/// By the name of the kernel or the call.
using Costs = std::map<std::string, Cost>;
Cost total(const Costs& costs);

/// Of the second call of the work that `prepare` returns. A tensor's size is known only if it has an
/// allocation to itself, so the process must not use the GPU in any other way.
Costs costs_of(const std::function<std::function<void()>()>& prepare);

enum class Fusion : uint8_t {
  as_in_recipe,
  none,  ///< Each ReLU, residual sum, batch norm and log-softmax is an op of its own.
};

/// One step of `recipe`, such as "mnist", on a batch of images of this shape, with its default settings. With
/// `mixed`, it runs under Autocast. "resnet50" is that model with 1,000 classes, and SGD with momentum.
Costs step_costs(const std::string& recipe, const Shape& batch, Fusion fusion, bool mixed = false);

}  // namespace wick::test
