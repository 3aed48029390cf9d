// Carrying a run on from its checkpoint, under flags that may have changed.
#pragma once

#include <string>
#include <vector>

#include "wick/dist/world.h"
#include "wick/optim/optimizer.h"
#include "wick/train/checkpoint.h"
#include "wick/train/checkpoint/run_state.h"

namespace wick::training {

/// The optimiser's settings as RunState keeps them.
Tensor hyperparameters_of(const optim::Optimizer& optimizer);

/// Loads `parts`, the random state and the place in the run from rank 0's file, if there is one. `state`
/// comes with what this process is made of, and keeps that. Throws if `dataset` is not the run's. Returns
/// lines for the user.
std::vector<std::string> resume(const std::filesystem::path& path, const dist::World& world,
                                const std::vector<CheckpointPart>& parts, optim::Optimizer& optimizer,
                                const data::Dataset& dataset, RunState& state);

}  // namespace wick::training
