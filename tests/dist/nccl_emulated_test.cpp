// What only the emulator can show of a rank: its waits, its contexts, and NCCL's own errors.
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tests/cuda_emulator/emulator.h"
#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/image_dataset.h"
#include "wick/data/loader.h"
#include "wick/tensor/capture.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

using dist::Algorithm;
using dist::World;

constexpr dist::InitOptions on_gpus{.device = dist::DeviceChoice::cuda, .timeout = 60};

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }

TEST(EmulatedNccl, TheHostNeverWaitsInASteadyCall) {
  expect_passed(run_ranks(2, [](int64_t /*rank*/) {
    // Without the cache, freeing any tensor waits.
    unsetenv("WICK_NO_CACHE");
    for (const Algorithm algorithm : {Algorithm::ring, Algorithm::engine}) {
      const World world = dist::init({.device = dist::DeviceChoice::cuda, .all_reduce = algorithm});
      const Tensor x = ones({6}, {.device = world.device()});
      const auto call = [&](const Tensor& values) {
        world.all_reduce(values.mul_(4));
        values.mul_(0.25);
      };
      auto step = capture(call);
      for (int i = 0; i < 2; ++i) step(x);
      call(x);
      synchronize(world.device());

      emulator::reset_counters();
      call(x);
      step(x);
      const emulator::Counters counted = emulator::counters();
      EXPECT_EQ(counted.host_synchronisations, 0);
      EXPECT_EQ(counted.device_allocations, 0);
      EXPECT_EQ(counted.bytes_to_host, 0);
      EXPECT_EQ(counted.library_calls, algorithm == Algorithm::ring ? 4 : 2);
      // One graph comes before the collective, and one after it.
      EXPECT_EQ(counted.graph_launches, 2);
      EXPECT_EQ(counted.graph_instantiations, 0);
      expect_same(x, full({6}, 32.0));
    }
  }));
}

TEST(EmulatedNccl, NoThreadOfARankTouchesAnotherGpu) {
  on_ranks(2, on_gpus, [](World& world) {
    const Device own = world.device();
    EXPECT_EQ(own.index(), world.rank());
    const auto on_a_new_thread = [](auto action) { std::thread(std::move(action)).join(); };
    const cuda::Stream stream = cuda::Stream::current(own);
    on_a_new_thread([] { cuda::empty_pinned({8}); });
    const data::ImageDataset images(zeros({8, 3, 4, 4}, {DType::uint8}), arange(8), data::ToTensor());
    const data::TensorDataset rows({ones({8, 2}), arange(8)});
    const data::LoaderOptions options{.batch_size = 2, .device = own, .num_workers = 2};
    for (auto [x, y] : data::Loader(images, options)) EXPECT_EQ(x.device(), own);
    for (auto [x, y] : data::Loader(rows, options)) EXPECT_EQ(x.device(), own);

    const Tensor x = ones({6}, {.device = own});
    auto step = capture([&](const Tensor& values) { world.all_reduce(values); });
    for (int i = 0; i < 3; ++i) step(x);
    const dist::Work work = world.all_reduce(x, {.async_op = true});
    const cuda::Event event(stream);
    on_a_new_thread([&] { event.query(); });
    on_a_new_thread([&] { event.synchronize(); });
    on_a_new_thread([&] { work.is_completed(); });
    on_a_new_thread([&] { stream.synchronize(); });
    on_a_new_thread([&] { empty_cache(own); });
    on_a_new_thread([dropped = cuda::Event(stream)] {});
    on_a_new_thread([dropped = cuda::empty_pinned({8})] {});
    on_a_new_thread([dropped = std::move(step)] {});
    world = World(own);
    EXPECT_EQ(emulator::contexts(), std::set{own.index()});
  });
}

TEST(EmulatedNccl, ACallMayEndAtOnceOrStayInProgressForLong) {
  on_ranks(2, on_gpus, [](World& world) {
    for (const int polls : {0, 50}) {
      emulator::Settings settings = emulator::settings();
      settings.nccl_polls = polls;
      emulator::configure(settings);
      const Tensor x = ones({6}, {.device = world.device()});
      world.all_reduce(x);
      expect_same(x, full({6}, 2.0));
    }
  });
}

TEST(EmulatedNccl, NoCallBlocksBehindACollective) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    unsetenv("WICK_NO_CACHE");
    const World world = dist::init(on_gpus);
    const Device own = world.device();
    const cuda::Stream stream = cuda::Stream::current(own);
    const Tensor x = ones({6}, {.device = own});
    const Tensor large = empty({rank == 0 ? (256 << 20) + 1 : 1}, {.dtype = DType::uint8, .device = own});
    const std::vector<std::pair<std::string, std::function<void()>>> waits{
        {"download", [&] { x.to_vector<float>(); }},
        {"stream", [&] { stream.synchronize(); }},
        {"event", [&] { cuda::Event(stream).synchronize(); }},
        {"device", [&] { synchronize(own); }},
        {"free",
         [&] {
           empty({1 << 20}, {.device = own});
           empty_cache(own);
         }},
        {"free pinned",
         [] {
           // A failed allocation empties the cache.
           cuda::empty_pinned({1 << 20});
           emulator::fail_call("cudaHostAlloc");
           cuda::empty_pinned({2 << 20});
         }},
        {"large upload", [&] { large.copy_(empty(large.shape(), {DType::uint8})); }}};
    for (const auto& [name, wait] : waits) {
      if (rank == 1) {
        stall_until(name);
        pause_briefly();
      }
      world.all_reduce(x);
      emulator::reset_counters();
      if (rank == 0) {
        finish(name);
        wait();
      }
      EXPECT_EQ(emulator::counters().waits_for_peers, 0) << name;
      stream.synchronize();
    }
  }));
}

TEST(NcclFailure, TheWatchdogEndsACallThatHoldsUpTheRuntime) {
  on_ranks(2, {.device = dist::DeviceChoice::cuda, .timeout = 4}, [](World& world) {
    if (world.rank() == 1) return stall_until("rank 0 has given up");
    const Tensor x = ones({6}, {.device = world.device()});
    world.all_reduce(x);
    // It stands for what cannot poll, such as a launch into a full queue.
    cudaDeviceSynchronize();
    expect_error([&] { x.to_vector<float>(); }, "rank 1 has stalled before");
    finish("rank 0 has given up");
  });
}

TEST(NcclFailure, AWaitEndsEvenIfTheKernelDoesNot) {
  const auto body = [](int64_t rank) {
    const World world = dist::init(on_gpus);
    if (rank == 1) {
      stall_until("rank 0 has called");
      std::raise(SIGKILL);
    }
    emulator::fail_call("ncclCommAbort");
    const Tensor x = ones({6}, {.device = world.device()});
    world.all_reduce(x);
    finish("rank 0 has called");
    expect_error([&] { x.to_vector<float>(); }, "rank 1 has died");
  };
  expect_passed(run_ranks(2, body), 1);
}

TEST(NcclExit, WaitsForARankThatClosesLate) {
  const auto body = [](int64_t rank) {
    if (rank == 1) {
      // Only a whole exit writes it out.
      static std::ofstream log(shared_folder() / "log");
      log << "the last line";
    }
    {
      const World world = dist::init(on_gpus);
      world.barrier();
      if (rank == 0) {
        stall_until("rank 1 exits");
        pause_briefly();
      }
    }
    finish("rank 1 exits");
  };
  expect_passed(run_ranks(2, body));
  EXPECT_EQ(read_file(shared_folder() / "log"), "the last line");
}

TEST(NcclExit, GivesUpOnARankThatNeverCloses) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    const int held_until_the_end = open((shared_folder() / "lock").c_str(), O_CREAT | O_RDWR, 0600);
    if (rank == 1) flock(held_until_the_end, LOCK_EX);
    const World world = dist::init({.device = dist::DeviceChoice::cuda, .timeout = 4});
    world.barrier();
    if (rank == 0) flock(held_until_the_end, LOCK_EX);
  }));
}

TEST(NcclExit, LeavesAloneAWorldThatOutlivesTheLibrary) {
  expect_passed(run_ranks(2, [](int64_t /*rank*/) {
    static World world;
    world = dist::init(on_gpus);
    world.barrier();
  }));
}

TEST(NcclFailure, AFailedCallEndsEveryRank) {
  on_ranks(2, on_gpus, [](World& world) {
    if (world.rank() == 1) emulator::fail_call("ncclAllReduce");
    expect_error([&] { world.barrier(); }, "rank 1 reports: ncclAllReduce: NCCL reports an internal error");
  });
}

TEST(NcclFailure, ARankThatCannotConnectEndsTheOthersWait) {
  for (const char* call : {"ncclGetUniqueId", "ncclCommInitRankConfig"}) {
    expect_passed(run_ranks(2, [&](int64_t rank) {
      if (rank == 0) emulator::fail_call(call);
      // The default timeout is beyond the ranks' deadline.
      expect_error([] { return dist::init({.device = dist::DeviceChoice::cuda}); }, call);
    }));
  }
}

TEST(NcclFailure, TwoRanksOnOneGpuAreRefused) {
  expect_passed(run_ranks(2, [](int64_t /*rank*/) {
    emulator::configure({.devices = 1});
    for (const char* words : {"ranks 0 and 1 are both on GPU 0", "start one rank for each GPU"})
      expect_error([] { return dist::init(on_gpus); }, words);
  }));
}

}  // namespace
}  // namespace wick::test
