// What `wick train` decides for its user. docs/photos.md gives the rules.
#pragma once

#include <string>

#include "wick/data/transforms.h"
#include "wick/nn/models/model.h"
#include "wick/nn/models/pretrained_config.h"
#include "wick/optim/schedule.h"
#include "wick/train/capacity.h"
#include "wick/train/photos.h"

namespace wick::cli {

enum class Regime : uint8_t {
  fine_tune,
  /// Only the head learns, from features that are computed once.
  frozen,
  from_scratch,
};

data::Transform augmentation(Regime regime, const nn::models::Preprocessing& view, bool flips);

/// The images that a rank takes at once, with a margin. It is at least 1.
int64_t images_that_fit(const training::TrainingMemory& memory);
/// That of all ranks together.
int64_t choose_batch_size(Regime regime, int64_t photos, int64_t ranks,
                          const training::TrainingMemory& memory);
/// Whether the first epoch trains only the head, as a linear probe. Where the pretrained features suffice,
/// that epoch stays the best, and elsewhere the backbone starts from a head that makes sense.
bool probes_first(Regime regime, int64_t photos);
int64_t choose_epochs(Regime regime, int64_t photos);
/// The head's peak rate. It goes by the weights, so they must be loaded.
double choose_lr(Regime regime, nn::models::Model& net, int64_t batch_size);
/// The head's come first.
std::vector<optim::ParamGroup> param_groups(Regime regime, nn::models::Model& net);

/// The rate is steady during the `probe_steps`, then warms up, and then falls along a cosine. Step it after
/// each batch.
optim::SequentialLR make_schedule(optim::Optimizer& optimizer, int64_t steps, int64_t probe_steps);

/// How many of the training photos have each class, as float64 [classes].
Tensor class_counts(const training::Photos& photos);
/// Makes a new linear head start from the classes' base rates, so that no random gradient disturbs the
/// backbone.
void reset_head(nn::models::Model& net, const training::Photos& photos);

}  // namespace wick::cli
