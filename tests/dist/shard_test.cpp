// The seed that the shards of a job's loaders share.
#include <gmock/gmock.h>

#include "tests/data/counting.h"
#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

// The orders were printed by PyTorch 2.10's DistributedSampler, for the seeds 42 and 7.
TEST(Shards, FollowRankZerosSeedThoughTheRanksAreSeededApart) {
  on_ranks(3, [](dist::World& world) {
    const data::LoaderOptions options{.shuffle = true, .shard = world.shard()};
    manual_seed(42 + world.rank());
    data::Loader first = counting(10, options);
    EXPECT_EQ(epoch_of(first),
              (std::vector<Indices>{{2, 8, 0, 7}, {6, 4, 9, 2}, {1, 5, 3, 6}})[world.rank()]);
    EXPECT_EQ(counting(10, {}).options().seed, 42 + world.rank());

    const dist::RankZeroFirst in_turn(world);
    if (world.rank() == 0) manual_seed(7);
    data::Loader second = counting(10, options);
    EXPECT_EQ(epoch_of(second),
              (std::vector<Indices>{{5, 4, 9, 2}, {0, 1, 6, 5}, {3, 7, 8, 0}})[world.rank()]);
  });
}

TEST(Shards, SayAtTheTimeoutThatRankZeroMadeNoLoader) {
  on_ranks(2, {.device = dist::DeviceChoice::cpu, .timeout = 3}, [](dist::World& world) {
    if (world.rank() == 0) return;
    expect_error([&] { counting(10, {.shard = world.shard()}); }, "make a sharded loader on every rank");
  });
}

}  // namespace
}  // namespace wick::test
