// Dead, stalled and disagreeing ranks on GPUs, real or emulated.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/cuda.h"

namespace wick::test {
namespace {

using dist::World;

/// After a first call, which makes NCCL's connections.
World join(double timeout) {
  share_a_gpu_if_too_few();
  World world = dist::init({.device = dist::DeviceChoice::cuda, .timeout = timeout});
  world.barrier();
  return world;
}

/// The timeout is for joining too, which takes the real library some seconds.
constexpr double short_timeout = WICK_TEST_ON_GPU ? 15 : 4;

TEST(NcclFailure, ADeadRankEndsEveryWaitOfTheHostWithItsName) {
  const auto body = [](int64_t rank) {
    const World world = join(60);
    const Tensor x = ones({5}, {.device = world.device()});
    if (rank == 1) {
      stall_until("0 has called");
      stall_until("2 has called");
      std::raise(SIGKILL);
    }
    const dist::Work work = world.all_reduce(x, {.async_op = true});
    work.wait();
    const cuda::Event event(cuda::Stream::current(world.device()));
    finish(std::to_string(rank) + " has called");

    const std::string cause = "rank 1 has died";
    expect_error([&] { x.to_vector<float>(); }, cause);
    expect_error([&] { synchronize(world.device()); }, cause);
    expect_error([&] { event.synchronize(); }, cause);
    expect_error([&] { event.query(); }, cause);
    expect_error([&] { work.wait(); }, cause);
    expect_error([&] { world.all_reduce(x); }, cause);
  };
  expect_passed(run_ranks(3, body), 1);
}

TEST(NcclFailure, ARankThatStallsBetweenGraphsIsNamedAtTheTimeout) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    const World world = join(short_timeout);
    const Tensor x = ones({5}, {.device = world.device()});
    auto step = capture([&](const Tensor& values) { world.all_reduce(values); });
    for (int i = 0; i < 3; ++i) step(x);
    expect_same(x, full({5}, 8.0));

    const std::string cause = "rank 1 has stalled before";
    if (rank == 0) {
      step(x);
      expect_error([&] { x.to_vector<float>(); }, cause);
      finish("rank 0 has given up");
    }
    stall_until("rank 0 has given up");
    expect_error([&] { step(x); }, cause);
  }));
}

TEST(NcclFailure, ARankThatStallsBeforeAPlainCallIsNamedAtTheTimeout) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    const World world = join(short_timeout);
    if (rank == 0) stall_until("rank 1 has given up");
    expect_error([&] { world.barrier(); }, "rank 0 has stalled before");
    finish("rank 1 has given up");
  }));
}

TEST(NcclFailure, RanksThatDisagreeGetAnError) {
  const auto expect_conflict = [](const char* words, const RankBody& calls) {
    expect_passed(run_ranks(2, [&](int64_t /*rank*/) {
      World world = join(60);
      // The real library compares nothing, so the calls may end before the monitors have.
      const auto go_on = [&] {
        calls(world);
        while (true) world.barrier();
      };
      expect_error(go_on, words);
    }));
  };
  expect_conflict(
      "[6]", [](World& world) { world.all_reduce(ones({5 + world.rank()}, {.device = world.device()})); });
  expect_conflict("broadcast", [](World& world) {
    const Tensor x = ones({5}, {.device = world.device()});
    world.rank() == 0 ? world.all_reduce(x) : world.broadcast(x);
  });
}

}  // namespace
}  // namespace wick::test
