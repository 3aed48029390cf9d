// What a run is made of, as it stands before any checkpoint is loaded.
#pragma once

#include "wick/train/checkpoint/run_state.h"
#include "wick/train/run.h"

namespace wick::training {

RunState initial_state(const Flags& flags, nn::Module& model, const optim::Optimizer& optimizer,
                       const data::Loader& loader, const RunOptions& options);

}  // namespace wick::training
