// The order of an epoch's samples, which is that of PyTorch's DistributedSampler.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wick/data/shard.h"

namespace wick::data {

/// The size is the same for every rank, so that all take the same number of steps.
int64_t shard_size(int64_t samples, Shard shard);

/// Shuffles if there is a seed, repeats samples from the front until the ranks get equal shares, and deals.
std::vector<int64_t> shard_order(int64_t samples, Shard shard, std::optional<uint64_t> shuffle_seed);

}  // namespace wick::data
