// Finding a model's stem, blocks and head from the shape of its tree.
#pragma once

#include <string>
#include <vector>

#include "wick/nn/module.h"

namespace wick::training {

struct ListedParameter {
  std::string name;
  Tensor tensor;
  /// Whether it is a filter or a matrix, and not a bias, a norm or an embedding of positions.
  bool is_weight;
};

/// For each of the model's parameters, how many layers lie above its own. Modules are taken to run in the
/// order in which they were added.
///
/// The head is one layer, and so is each block: a module of two weights or more that is no mere holder of
/// blocks. All that comes before the first block is the stem. What lies between two blocks goes with the
/// later one, and what follows the last goes with that. In a model without blocks, each weight begins a
/// layer.
std::vector<int64_t> layer_depths(nn::Module& model, const std::vector<ListedParameter>& parameters);

}  // namespace wick::training
