// One call on a World, as far as the ranks must agree on it.
#pragma once

#include <array>
#include <string>

#include "wick/dist/world.h"

namespace wick::dist {

/// It has no padding, so that it can be hashed and stored as it is.
struct CollectiveCall {
  enum class Kind : uint8_t {
    all_reduce,
    broadcast,
    all_gather,
    reduce_scatter,
    transfer,  ///< A send, or the recv that matches it.
    barrier,
    rank_zero_first,
  };

  /// Fills in the fields that describe the tensor, which travels with its dimensions in `memory_order`.
  void set_tensor(const Tensor& tensor, const Shape& memory_order);
  uint64_t hash(uint64_t seed) const;
  bool operator==(const CollectiveCall&) const = default;

  Kind kind = Kind::barrier;
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  DType dtype = DType::float32;
  uint16_t is_on_gpu = 0;
  uint16_t dims = 0;
  int64_t source = 0;
  int64_t destination = 0;
  /// This places a transfer among the collectives.
  int64_t collectives_before = 0;
  std::array<int64_t, max_rank> sizes{};
  std::array<uint8_t, max_rank> order{};
};

/// The call as `rank` made it, such as "all_reduce(float32 [8, 3], sum, ring)".
std::string describe(const CollectiveCall& call, int64_t rank);

}  // namespace wick::dist
