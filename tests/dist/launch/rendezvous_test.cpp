#include "wick/dist/rendezvous/rendezvous.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "tests/dist/launch/support.h"
#include "tests/support/variable.h"
#include "wick/data/default_workers.h"
#include "wick/dist/rendezvous/topology.h"
#include "wick/dist/store/store_server.h"
#include "wick/tensor/device.h"
#include "wick/tensor/error.h"

namespace wick::dist {
namespace {

using test::ample;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

struct RollCallTest : testing::Test {
  StoreServer server{{loopback, 0}};

  /// Gives the prefix that the rank got, or its error.
  std::future<std::string> join(int64_t rank, int64_t size, Seconds timeout = ample) {
    return std::async(std::launch::async, [=, this]() -> std::string {
      try {
        return meet_ranks({.rank = rank, .size = size, .store = server.endpoint()}, timeout).prefix;
      } catch (const Error& error) {
        return error.what();
      }
    });
  }

  std::vector<std::string> join_all(const std::vector<int64_t>& ranks, int64_t size,
                                    Seconds timeout = ample) {
    std::vector<std::future<std::string>> joining(ranks.size());
    for (size_t i = 0; i < ranks.size(); ++i) joining[i] = join(ranks[i], size, timeout);
    std::vector<std::string> results(ranks.size());
    for (size_t i = 0; i < ranks.size(); ++i) results[i] = joining[i].get();
    return results;
  }
};

TEST_F(RollCallTest, GivesEachMeetingItsOwnKeys) {
  EXPECT_THAT(join_all({0, 1, 2}, 3), Each("wick/world/1/"));
  std::vector<int64_t> many(200);
  std::iota(many.rbegin(), many.rend(), 0);
  EXPECT_THAT(join_all(many, 200), Each("wick/world/2/"));
}

TEST_F(RollCallTest, IsNotMisledByAttemptsThatFailed) {
  EXPECT_THAT(join(1, 2, Seconds(0.3)).get(), HasSubstr("rank 0 did not join the job in 0.3 s"));
  EXPECT_THAT(join(0, 2, Seconds(0.3)).get(), HasSubstr("rank 1 did not join the job in 0.3 s"));
  EXPECT_THAT(join_all({1, 0}, 2), Each("wick/world/2/"));
}

TEST_F(RollCallTest, TellsEveryRankWhichAreMissing) {
  EXPECT_THAT(join_all({0, 2}, 4, Seconds(1)), Each(HasSubstr("ranks 1, 3 did not join the job in 1 s")));
  EXPECT_THAT(join(0, 100, Seconds(0.3)).get(), HasSubstr("ranks 1, 2, 3, 4, 5, 6, 7, 8 and more did not"));
}

TEST_F(RollCallTest, RefusesRanksThatDisagree) {
  EXPECT_THAT(join_all({0, 1, 1}, 3), Each(HasSubstr("two processes were told that they are rank 1")));
  auto zero = join(0, 2);
  EXPECT_THAT((std::vector{join(1, 3).get(), zero.get()}),
              Each(HasSubstr("rank 1 was told that the job has 3 ranks, but rank 0 that it has 2")));
}

std::vector<int> shares_of(const std::vector<RankResources>& seats) {
  std::vector<int> shares;
  for (const Placement& placement : place_ranks(seats)) shares.push_back(placement.cores);
  return shares;
}

TEST(Topology, DividesEachCoreAmongThoseThatMayRunOnIt) {
  const RankResources free{"a", {0, 1, 2, 3, 4, 5}};
  const RankResources low{"a", {0, 1, 2, 3}};
  const RankResources high{"a", {4, 5, 6, 7}};
  EXPECT_THAT(shares_of({free, free, free}), Each(2));
  EXPECT_THAT(shares_of(std::vector(7, free)), Each(1));
  EXPECT_THAT(shares_of({low, high}), Each(4));
  EXPECT_THAT(shares_of({low, high, low}), ElementsAre(2, 4, 2));
  EXPECT_THAT(shares_of({free, {"b", free.cores}}), Each(6));
}

TEST(Topology, DividesEachQuotaAmongThoseThatAreUnderIt) {
  std::vector<int> cores(64);
  std::iota(cores.begin(), cores.end(), 0);
  const RankResources first{"a", cores, {.cores = 8, .group = 1}};
  const RankResources second{"a", cores, {.cores = 6, .group = 2}};
  const RankResources roomy{"a", cores, {.cores = 100, .group = 3}};
  EXPECT_THAT(shares_of({first, first, second, roomy}), ElementsAre(4, 4, 6, 16));
  EXPECT_THAT(shares_of(std::vector(9, first)), Each(1));
}

TEST(Topology, NumbersTheRanksOfEachMachine) {
  std::vector<std::pair<int64_t, int64_t>> places;
  for (const Placement& placement : place_ranks({{"a", {}}, {"b", {}}, {"a", {}}}))
    places.emplace_back(placement.local_rank, placement.local_size);
  EXPECT_THAT(places, ElementsAre(std::pair(0, 2), std::pair(0, 1), std::pair(1, 2)));
}

TEST(ShareCores, LeavesTheLoaderItsWorkersUnderTorchrunsOneThread) {
  const int threads = get_num_threads();
  set_num_threads(1);
  for (const auto& [setting, workers] : {std::pair{"1", 6}, {"3", 1}}) {
    const test::Variable variable("OMP_NUM_THREADS", setting);
    share_cores({.cores = 6});
    EXPECT_EQ(get_num_threads(), 1);
    EXPECT_EQ(data::default_workers(), workers);
  }
  set_num_threads(threads);
}

}  // namespace
}  // namespace wick::dist
