// An optimiser's groups for a model, as timm makes them:
//
//   optim::AdamW adamw(training::param_groups_layer_decay(model, {.layer_decay = 0.8}), {.lr = 1e-3});
//
// Frozen parameters are left out, and so is any group that would be empty.
#pragma once

#include <string>
#include <vector>

#include "wick/nn/module.h"
#include "wick/optim/optimizer.h"

namespace wick::training {

/// A group without decay, and then one with. The first has biases, norms, layer scales, class tokens and
/// position embeddings, and each parameter whose name matches a pattern of the list, such as
/// "encoder.*.gain".
std::vector<optim::ParamGroup> param_groups_weight_decay(
    nn::Module& model, double weight_decay = 1e-5, const std::vector<std::string>& no_weight_decay_list = {});

struct LayerDecayOptions {
  double weight_decay = 0.05;
  /// Each layer's `lr_scale` is this times that of the layer above it. The head's is 1.
  double layer_decay = 0.75;
  double min_scale = 0;
  std::vector<std::string> no_weight_decay_list{};
};

/// The same two groups for each layer, from the head down to the stem. A layer is one of the model's blocks,
/// or, if it has none, one weight with the norms after it.
std::vector<optim::ParamGroup> param_groups_layer_decay(nn::Module& model,
                                                        const LayerDecayOptions& options = {});

}  // namespace wick::training
