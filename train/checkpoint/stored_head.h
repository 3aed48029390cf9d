// The head of a ready-made model, as a checkpoint keeps it: its key and its ops in turn, as JSON such as
// {"key": "fc", "ops": [{"op": "linear", "key": "fc.0"}, {"op": "softmax"}]}. The weights give the sizes.
// A head that was given as a number also has "classes", and "auxiliary" lists the heads of side branches.
#pragma once

#include <string>
#include <vector>

#include "wick/nn/models/model.h"

namespace wick::training {

/// The ready-made model at or below `module`, or null.
nn::models::Model* find_model(nn::Module& module);

/// Empty for a model that is none of nn::models.
std::string describe_head(nn::Module& model);
/// The same from what format 1 has: the path and the class of each of the head's modules in turn.
std::string head_from_format_1(const std::vector<std::string>& paths_and_classes);

/// The model of this name, with such a head, sized to fit `weights` but not given them.
std::unique_ptr<nn::Layer> rebuild_model(const std::string& name, const std::string& head,
                                         const StateDict& weights, int64_t image_size);

}  // namespace wick::training
