// Bringing pretrained weights to the keys and shapes of a ready-made model, or saying why that cannot be
// done.
#pragma once

#include "wick/nn/models/pretrained/source.h"

namespace wick::nn::models::pretrained {

struct Translation {
  StateDict state;
  /// What the model must be set to, to compute what these weights were trained for.
  Settings settings;
};

/// `own` is the model's state, and `given` the source's. Keys and shapes that do not fit are left for
/// load_state_dict to list; this throws at what they would not show. `is_transform_input_set` says whether
/// the model's user has made that choice.
Translation translate(const Source& source, const StateDict& given, const StateDict& own,
                      bool is_transform_input_set);

}  // namespace wick::nn::models::pretrained
