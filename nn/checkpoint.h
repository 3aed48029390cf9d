// Activation checkpointing, which saves memory by running part of the forward pass twice:
//
//   for (nn::Layer& block : blocks) x = nn::checkpoint(block, x);
#pragma once

#include "wick/nn/module.h"

namespace wick::nn {

/// Returns layer(x), but keeps only `x` for the backward pass, which runs the layer again. The gradients,
/// dropout masks, running statistics and calls of forward hooks are those of a plain call.
Tensor checkpoint(Layer& layer, const Tensor& x);

/// The same for a function. It is called again within backward(), so what it refers to must last until then.
Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& x);

/// The same with any number of inputs and results.
std::vector<Tensor> checkpoint(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function,
                               const std::vector<Tensor>& inputs);

}  // namespace wick::nn
