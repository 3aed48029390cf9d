// Collectives on GPUs, real or emulated.
#include <gtest/gtest.h>

#include <thread>

#include "tests/dist/collective_checks.h"
#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "wick/ops/binary.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/gpu.h"

namespace wick::test {
namespace {

using dist::Algorithm;
using dist::World;

constexpr dist::InitOptions on_gpus{.device = dist::DeviceChoice::cuda, .timeout = 60};

Tensor filled(const World& world, double value) { return full({5}, value, {.device = world.device()}); }

void expect_all(const Tensor& actual, double value) { expect_same(actual, full({5}, value)); }

class Nccl : public testing::TestWithParam<int64_t> {
 protected:
  /// Runs `body` in a world of each algorithm.
  static void with_each_algorithm(const RankBody& body) {
    expect_passed(run_ranks(GetParam(), [&](int64_t /*rank*/) {
      share_a_gpu_if_too_few();
      for (const Algorithm algorithm : {Algorithm::ring, Algorithm::engine}) {
        SCOPED_TRACE(algorithm == Algorithm::ring ? "ring" : "engine");
        dist::InitOptions options = on_gpus;
        options.all_reduce = algorithm;
        World world = dist::init(options);
        body(world);
      }
    }));
  }
};
INSTANTIATE_TEST_SUITE_P(, Nccl, testing::Values(2, 3), testing::PrintToStringParamName());

TEST_P(Nccl, EveryCollectiveIsRight) {
  with_each_algorithm([](World& world) {
    EXPECT_TRUE(world.device().is_cuda());
    check_values(world);
    check_layouts(world);
    check_same_bits(world, 10'001);
  });
}

TEST_P(Nccl, ACapturedStepHoldsItsCollectives) {
  with_each_algorithm([](World& world) {
    int graphs = 0;
    auto step = capture([&](const Tensor& x) {
      if (cuda::is_recording_graph()) ++graphs;
      const Tensor summed = x * 2;
      const dist::Work work = world.all_reduce(summed, {.async_op = true});
      const Tensor last = x + 1;
      world.broadcast(last, world.size() - 1);
      work.wait();
      return summed + last;
    });
    const auto size = static_cast<double>(world.size());
    for (int i = 0; i < 5; ++i) {
      // A plain call that is still in flight keeps its place before the graph, waited for or not.
      const Tensor plain = filled(world, i);
      const dist::Work work = world.all_reduce(plain, {.async_op = true});
      if (world.rank() == 0) work.wait();
      const Tensor result = step(filled(world, static_cast<double>(i + world.rank())));
      expect_all(result, 2 * i * size + size * (size - 1) + i + size);
      work.wait();
      expect_all(plain, i * size);
    }
    EXPECT_EQ(graphs, 4);
  });
}

TEST_P(Nccl, OneRankMayRunAStepPlainlyWhileTheOthersRecordIt) {
  with_each_algorithm([](World& world) {
    int graphs = 0;
    auto step = capture([&](const Tensor& x) {
      if (cuda::is_recording_graph()) ++graphs;
      const Tensor total = x.sum();
      world.all_reduce(total);
      return total * 2;
    });
    for (int i = 0; i < 5; ++i) {
      const bool is_short = i == 2 && world.rank() == 1;
      const Tensor result = step(ones({is_short ? 3 : 4}, {.device = world.device()}));
      EXPECT_EQ(result.item<int64_t>(), 2 * (4 * world.size() - (i == 2 ? 1 : 0)));
    }
    EXPECT_EQ(graphs, world.rank() == 1 ? 2 : 4);
  });
}

TEST(NcclWork, ASideStreamOfACapturedStepGoesOnAcrossACollective) {
  on_ranks(2, on_gpus, [](World& world) {
    const cuda::Stream side(world.device());
    const auto aside = [&](const std::function<Tensor()>& work) {
      const cuda::StreamGuard guard(side);
      return work();
    };
    auto step = capture([&](const Tensor& x) {
      const cuda::Stream main = cuda::Stream::current(world.device());
      side.wait_stream(main);
      const Tensor tripled = aside([&] { return x * 3; });
      const Tensor summed = x + 1;
      world.all_reduce(summed);
      const Tensor more = aside([&] { return tripled + 1; });
      main.wait_stream(side);
      return summed + more;
    });
    for (int i = 0; i < 4; ++i) expect_all(step(filled(world, i)), 2 * (i + 1) + 3 * i + 1);
  });
}

TEST(NcclWork, MayBeginInOneCapturedStepAndBeWaitedForInTheNext) {
  on_ranks(2, on_gpus, [](World& world) {
    Tensor sent = filled(world, 0);
    dist::Work work;
    auto step = capture([&](const Tensor& x) {
      work.wait();
      Tensor arrived = sent + 0;
      sent = x + 1;
      work = world.all_reduce(sent, {.async_op = true});
      return arrived;
    });
    for (int i = 0; i < 4; ++i) expect_all(step(filled(world, i)), 2 * i);
  });
}

TEST(NcclWork, FollowsTheCallersStreamAndKeepsItsTensorsMemory) {
  on_ranks(2, on_gpus, [](World& world) {
    const cuda::StreamGuard guard{cuda::Stream(world.device())};
    const Tensor whole = zeros({2, 5}, {.device = world.device()});
    const dist::Work work = world.all_gather(whole, filled(world, 3), {.async_op = true});
    // This would take the input's block, if that were free.
    expect_all(filled(world, -1), -1);
    work.wait();
    expect_same(whole, full({2, 5}, 3.0));
    synchronize(world.device());
    EXPECT_TRUE(work.is_completed());
  });
}

TEST(NcclWork, NoSideStreamWaitsBehindACollective) {
  on_ranks(2, on_gpus, [](World& world) {
    const Tensor x = filled(world, 1);
    // NCCL makes its connections in the first call, for which the host waits.
    world.all_reduce(x);
    // Making a stream may wait for the GPU.
    for (int i = 0; i < 64; ++i) cuda::Stream(world.device()).synchronize();
    synchronize(world.device());
    dist::Work work;
    const std::filesystem::path drained = shared_folder() / "drained";
    if (world.rank() == 0) {
      work = world.all_reduce(x, {.async_op = true});
      for (int i = 0; i < 64; ++i) cuda::Stream(world.device()).synchronize();
      EXPECT_FALSE(work.is_completed());
      std::filesystem::create_directory(drained);
    } else {
      while (!std::filesystem::exists(drained)) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      world.all_reduce(x);
    }
    work.wait();
    expect_all(x, 4);
  });
}

TEST(NcclWork, AStepMayOutliveItsWorld) {
  on_ranks(2, on_gpus, [](World& world) {
    const Tensor x = filled(world, 1);
    auto step = capture([&](const Tensor& values) { world.all_reduce(values); });
    for (int i = 0; i < 3; ++i) step(x);
    world = World(world.device());
    step(x);
    expect_all(x, 8);
  });
}

}  // namespace
}  // namespace wick::test
