// Preparing images as a ready-made model's weights expect.
#pragma once

#include "wick/data/transforms.h"
#include "wick/nn/models/pretrained_config.h"
#include "wick/train/flags.h"

namespace wick::training {

/// From uint8 [3, H, W] to float32 [3, crop_size, crop_size], without randomness.
data::Transform eval_transform(const nn::models::Preprocessing& preprocessing);

/// That of the weights from which a run of the model `name` starts: those that it resumes, or else those of
/// --init, or else `pretrained`, which may be empty. An `image_size` other than 0 replaces theirs. Every rank
/// must call it, and only rank 0 reads.
nn::models::Preprocessing starting_preprocessing(const Flags& flags, std::string_view name,
                                                 const std::filesystem::path& pretrained,
                                                 int64_t image_size = 0);

}  // namespace wick::training
