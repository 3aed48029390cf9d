#include <gtest/gtest.h>

#include "tests/dist/collective_checks.h"
#include "tests/dist/ranks.h"

namespace wick::test {
namespace {

using dist::Algorithm;
using dist::DeviceChoice;
using dist::World;

class Collectives : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, Collectives, testing::Range<int64_t>(1, 5), testing::PrintToStringParamName());

TEST_P(Collectives, AreRight) {
  expect_passed(run_ranks(GetParam(), [](int64_t rank) {
    for (const Algorithm algorithm : {Algorithm::ring, Algorithm::engine}) {
      SCOPED_TRACE(algorithm == Algorithm::ring ? "ring" : "engine");
      const World world = dist::init({.device = DeviceChoice::cpu, .all_reduce = algorithm});
      EXPECT_EQ(world.rank(), rank);
      EXPECT_EQ(world.size(), GetParam());
      check_values(world);
      check_layouts(world);
      // Long enough to go round the ring in two pieces.
      check_same_bits(world, (world.size() << 18) + 1001);
    }
  }));
}

}  // namespace
}  // namespace wick::test
