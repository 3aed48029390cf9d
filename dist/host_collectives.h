// Collectives on values of the host, which waits for each. The values travel on the world's device, so a job
// on GPUs needs no Gloo, and as bytes, so float64 arrives whole.
#pragma once

#include <string>
#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// The reduction of the ranks' values in each place.
std::vector<int64_t> reduce_over_ranks(const World& world, const std::vector<int64_t>& values, ReduceOp op);
/// Every rank's CPU tensor, stacked along a new first dimension.
Tensor gather_from_ranks(const World& world, const Tensor& values);
/// The text of rank `root`.
std::string broadcast_text(const World& world, std::string text, int64_t root);
/// The state of rank `root`, whose names and shapes the others need not know. Several ranks get it on the
/// CPU.
StateDict broadcast_state(const World& world, const StateDict& state, int64_t root = 0);

}  // namespace wick::dist
