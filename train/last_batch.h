// Finding before step 1 the last batch that would end a run after its first epoch.
#pragma once

#include "wick/data/loader.h"
#include "wick/nn/module.h"

namespace wick::training {

/// Throws if an epoch ends with a batch of one sample that the model's batch norm would refuse. It leaves the
/// model and the random state as they were.
void check_last_batch(nn::Module& model, data::Loader batches);

}  // namespace wick::training
