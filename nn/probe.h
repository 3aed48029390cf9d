// The pass of one sample through a layer, by which a Sequential with an Input learns sizes.
#pragma once

#include <functional>
#include <string_view>

#include "wick/nn/module.h"

namespace wick::nn {

/// Returns `layer(sample)`, computed in eval mode and without gradients. Only the initialisation of layers
/// that learn their size moves the random state.
Tensor probe(Layer& layer, const Tensor& sample);

/// Whether this thread is inside probe().
bool is_probing();

/// For a layer that awaits its input size and is given `x`: calls `build` with the size of dimension `dim`
/// and the type for its parameters, which then move to the device of `x`. Throws outside probe().
void build_for(Layer& layer, const Tensor& x, int64_t dim,
               const std::function<void(int64_t size, DType dtype)>& build);

[[noreturn]] void fail_not_inferred(std::string_view op, std::string_view layer = "the layer");

}  // namespace wick::nn
