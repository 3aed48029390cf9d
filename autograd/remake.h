// Saving less for the backward pass. A layer norm's or an activation's result is one pass away from what its
// op saves anyway, so the product that follows need not keep it too.
#pragma once

#include <functional>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::autograd {

/// Returns a new tensor with the values and the layout of an op's result.
using Remake = std::function<Tensor(const std::vector<Tensor>& sources)>;

/// Says how `result`, which record() has just returned, follows from its op's saved tensors at the places
/// `sources`. The offer lasts until this thread's next. It is void for a small result, inside a checkpoint,
/// and on a GPU, where the pass would be a larger share of the step.
void offer_remake(const Tensor& result, std::vector<int> sources, Remake remake);

/// The op that has just recorded `result` has saved its input `index` at that place. If that is on offer and
/// unchanged, the op lets go of it, and has it made again for its backward function.
void accept_remake(const Tensor& result, int index);

}  // namespace wick::autograd
