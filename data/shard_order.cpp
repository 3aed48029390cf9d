#include "wick/data/shard_order.h"

#include <numeric>
#include <random>
#include <utility>

namespace wick::data {

int64_t shard_size(int64_t samples, Shard shard) {
  return samples == 0 ? 0 : (samples - 1) / shard.world_size + 1;
}

std::vector<int64_t> deal(const std::vector<int64_t>& order, Shard shard) {
  std::vector<int64_t> dealt(shard_size(std::ssize(order), shard));
  for (int64_t i = 0; i < std::ssize(dealt); ++i)
    dealt[i] = order[(shard.rank + i * shard.world_size) % std::ssize(order)];
  return dealt;
}

std::vector<int64_t> shard_order(int64_t samples, Shard shard, std::optional<uint64_t> shuffle_seed) {
  std::vector<int64_t> order(samples);
  std::iota(order.begin(), order.end(), 0);
  if (shuffle_seed) {
    // torch.randperm's own algorithm, down to the seed's lower half. std::shuffle gives another order.
    std::mt19937 next(static_cast<uint32_t>(*shuffle_seed));
    for (int64_t i = 0; i + 1 < samples; ++i) {
      std::swap(order[i], order[i + static_cast<int64_t>(next()) % (samples - i)]);
    }
  }
  return deal(order, shard);
}

}  // namespace wick::data
