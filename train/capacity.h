// What a machine can train: how many images at once, and in which precision soonest.
#pragma once

#include <string_view>

#include "wick/nn/models/model.h"
#include "wick/train/flags.h"

namespace wick::training {

struct TrainingMemory {
  /// The bytes that one image leaves for the backward pass.
  int64_t per_image = 0;
  /// The bytes of the job's smallest rank, less the weights, their gradients and Adam's two averages.
  int64_t room = 0;
};

/// Measures `net`, which create() made of `name` and which has been placed, on small images. Throws if even
/// its weights do not fit. Every rank must call it.
TrainingMemory training_memory(std::string_view name, nn::models::Model& net, const Flags& flags);

/// Whether Wick trains faster in bfloat16 than in float32. It goes by the kind of device, and not by timing,
/// so that a run repeats.
bool is_bfloat16_faster(Device device);

}  // namespace wick::training
