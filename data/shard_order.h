// The order of an epoch's samples, which is that of PyTorch's DistributedSampler.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wick/data/shard.h"

namespace wick::data {

/// The size is the same for every rank, so that all take the same number of steps.
int64_t shard_size(int64_t samples, Shard shard);

/// Repeats samples from the front until the ranks get equal shares, and returns this rank's.
std::vector<int64_t> deal(const std::vector<int64_t>& order, Shard shard);

/// Deals out all the samples, shuffled if there is a seed.
std::vector<int64_t> shard_order(int64_t samples, Shard shard, std::optional<uint64_t> shuffle_seed);

}  // namespace wick::data
