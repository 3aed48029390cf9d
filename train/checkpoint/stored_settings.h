// The settings of a ready-made model, as a run keeps them: the JSON of nn/models/settings.h.
#pragma once

#include <optional>
#include <string>

#include "wick/dist/world.h"
#include "wick/nn/models/pretrained_config.h"
#include "wick/nn/module.h"

namespace wick::training {

/// Empty for a model that is none of nn::models. `transform` is the run's preprocessing, as it is stored.
std::string describe_settings(nn::Module& model, const std::string& transform);
/// Does nothing if `settings` is empty.
void restore_settings(nn::Module& model, const std::string& settings);
/// Gives every rank's model the settings of rank 0's, which alone may have loaded the weights.
void share_settings(nn::Module& model, const dist::World& world);

/// There is none unless the stored transform only resizes, crops a square and normalises. If it does not
/// resize, the sizes are 0.
std::optional<nn::models::Preprocessing> preprocessing_in(const std::string& transform);

}  // namespace wick::training
