// Seeing a model as a list of ops:
//
//   std::cout << nn::record(model, zeros({1, 3, 224, 224}));
#pragma once

#include "wick/graph/graph.h"
#include "wick/nn/module.h"

namespace wick::nn {

struct RecordOptions {
  /// Record a larger batch too, and put -1 for each size that follows the batch. A model whose ops or
  /// settings depend on the batch in any other way is refused.
  bool dynamic_batch = false;
};

/// The ops of `layer(batch)`, which is computed in eval mode, without gradients and without Autocast. The
/// layer's mode and the random state stay as they were.
graph::Graph record(Layer& layer, const Tensor& batch, RecordOptions options = {});

}  // namespace wick::nn
