#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>

#include <cmath>
#include <filesystem>
#include <thread>

#include "tests/dist/collective_checks.h"
#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/dist/store/socket.h"
#include "wick/ops/dropout.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using dist::Algorithm;
using dist::DeviceChoice;
using dist::ReduceOp;
using dist::World;

std::vector<std::string> own(const std::string& what) { return names_in("/proc/self/" + what); }

std::vector<dist::Endpoint> own_listeners() {
  std::vector<dist::Endpoint> endpoints;
  for (const std::string& number : own("fd")) {
    const io::Descriptor socket(dup(std::stoi(number)));
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0)
      endpoints.push_back(dist::near_end(socket));
  }
  return endpoints;
}

class Collectives : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, Collectives, testing::Range<int64_t>(1, 5), testing::PrintToStringParamName());

TEST_P(Collectives, AreRight) {
  expect_passed(run_ranks(GetParam(), [](int64_t rank) {
    const int64_t size = GetParam();
    const World ring = dist::init({.device = DeviceChoice::cpu, .all_reduce = Algorithm::ring});
    const World gloo = dist::init({.device = DeviceChoice::cpu, .all_reduce = Algorithm::engine});
    EXPECT_EQ(ring.rank(), rank);
    EXPECT_EQ(ring.size(), size);
    EXPECT_EQ(ring.local_rank(), rank);
    EXPECT_EQ(ring.local_size(), size);
    check_values(ring);
    check_layouts(ring);
    for (const int64_t length : {int64_t{0}, int64_t{1}, size - 1, 4 * size + 1})
      check_all_reduce(gloo, length);
    for (const World& world : {ring, gloo}) {
      check_same_bits(world, 1001);
      // The ring takes this in two pieces, the second with fewer elements than there are ranks.
      check_same_bits(world, (size << 18) + size - 1);
    }
    // Too long, in any type, for the ring to pass it round whole.
    check_all_reduce(ring, size == 3 ? (1 << 18) / size + 2 : 1);
  }));
}

TEST(World, AloneItNeedsNoThreadOrSocket) {
  const auto threads = own("task").size();
  const auto files = own("fd").size();
  const World world = dist::init({.device = DeviceChoice::cpu});
  const Tensor values = tensor({1.0, 2.0});
  EXPECT_TRUE(world.all_reduce(values, {.op = ReduceOp::avg, .async_op = true}).is_completed());
  world.barrier();
  {
    const dist::RankZeroFirst scope(world);
  }
  expect_same(values, tensor({1.0, 2.0}));
  EXPECT_EQ(world.size(), 1);
  EXPECT_EQ(own("task").size(), threads);
  EXPECT_EQ(own("fd").size(), files);
}

TEST(World, RefusesBadArgumentsAndGoesOn) {
  expect_error([] { (void)dist::init({.timeout = 0}); }, "timeout is 0");
  expect_error([] { (void)dist::init({.timeout = NAN}); }, "timeout is nan");
  on_ranks(2, {.device = DeviceChoice::cpu, .timeout = INFINITY}, [](World& world) {
    const Tensor values = ones({3});
    const Tensor counts = ones({6}, {.dtype = DType::int64});
    expect_error([&] { world.all_reduce({}); }, "the tensor is undefined");
    expect_error([&] { world.all_reduce(counts, {ReduceOp::avg}); }, "is int64, but avg expects a floating");
    expect_error([&] { world.all_reduce(ones({1}).expand({3})); }, "is expanded");
    expect_error([&] { world.broadcast(values, 2); }, "src is 2, but the ranks are 0 to 1");
    expect_error([&] { world.send(values, -1); }, "dst is -1");
    expect_error([&] { world.recv(values, world.rank()); }, "which is this rank");
    expect_error([&] { world.all_gather(ones({5}), values); },
                 "output [5] has 5 elements, but expects 2 times");
    expect_error([&] { world.reduce_scatter(values, values); },
                 "input [3] has 3 elements, but expects 2 times");
    expect_error([&] { world.all_gather(counts, values); }, "int64");
    {
      const dist::RankZeroFirst scope(world);
      expect_error([&] { world.barrier(); }, "inside RankZeroFirst");
    }
    world.all_reduce(values);
    expect_same(values, full({3}, 2.0));
  });
}

TEST(World, KeepsItsPromises) {
  on_ranks(2, [](World& world) {
    const int64_t rank = world.rank();
    {
      SCOPED_TRACE("an asynchronous call returns before the other rank has made it");
      const Tensor values = ones({2});
      if (rank == 1) {
        while (!exists(shared_folder() / "started")) std::this_thread::sleep_for(1ms);
      }
      const dist::Work work = world.all_reduce(values, {.async_op = true});
      if (rank == 0) {
        EXPECT_FALSE(work.is_completed());
        write_file(shared_folder() / "started", "");
      }
      while (!work.is_completed()) std::this_thread::sleep_for(1ms);
      EXPECT_TRUE(is_exclusive(values));
      expect_same(values, full({2}, 2.0));
    }
    {
      SCOPED_TRACE("min and max pass NaN on");
      for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
        const Tensor values = rank == 0 ? tensor({NAN, 1.0}) : tensor({1.0, NAN});
        world.all_reduce(values, {op});
        expect_same(values, tensor({NAN, NAN}));
      }
    }
    {
      SCOPED_TRACE("a parameter may be changed, and autograd notices");
      const Tensor weight = ones({2}, {.requires_grad = true});
      const uint64_t version = impl(weight).storage->version;
      world.broadcast(weight);
      EXPECT_GT(impl(weight).storage->version, version);
    }
    {
      SCOPED_TRACE("a channels-last tensor is not copied");
      const Tensor images = ones({4, 16, 128, 128}).contiguous(MemoryFormat::channels_last);
      const Tensor all = ones({8, 16, 128, 128}).contiguous(MemoryFormat::channels_last);
      reset_peak_memory_stats();
      world.all_reduce(images);
      world.broadcast(images);
      world.all_gather(all, images);
      EXPECT_LT(memory_stats().peak_allocated - memory_stats().allocated, images.numel() * 4);
    }
    {
      SCOPED_TRACE("ranks share rand(), but not dropout masks");
      const Tensor draws = empty({2, 64});
      world.all_gather(draws, rand({64}));
      expect_same(draws.select(0, 0), draws.select(0, 1));
      world.all_gather(draws, dropout(ones({64})));
      EXPECT_NE(draws.select(0, 0).to_vector<float>(), draws.select(0, 1).to_vector<float>());
    }
  });
}

TEST(World, StartsNoTeamOfThreadsForItsSums) {
  const auto body = [](int64_t /*rank*/) {
    const World world = dist::init({.device = DeviceChoice::cpu});
    const Tensor values = ones({1 << 20});
    const auto threads = own("task").size();
    world.all_reduce(values, {ReduceOp::avg});
    EXPECT_EQ(own("task").size(), threads);
  };
  expect_passed(run_ranks(2, body, 2));
}

TEST(World, FinishesStartedWorkWhenItCloses) {
  expect_passed(run_ranks(3, [](int64_t rank) {
    const Tensor values = full({1 << 18}, static_cast<double>(rank));
    dist::Work work;
    {
      const World world = dist::init({.device = DeviceChoice::cpu});
      // Rank 0, which serves the store, makes no call and leaves first.
      if (rank == 1) work = world.send(values, 2, {.async_op = true});
      if (rank == 2) {
        std::this_thread::sleep_for(500ms);
        work = world.recv(values, 1, {.async_op = true});
      }
    }
    EXPECT_TRUE(work.is_completed());
    work.wait();
    EXPECT_EQ(values.min().item(), std::min<int64_t>(rank, 1));
    EXPECT_EQ(values.max().item(), std::min<int64_t>(rank, 1));
  }));
}

TEST(World, ListensOnLoopbackAloneAndIgnoresStrayBytes) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    setenv("GLOO_SOCKET_IFNAME", "no-such-interface", 1);
    const World world = dist::init({.device = DeviceChoice::cpu});
    // The liveness socket, and rank 0's store. Gloo's ports are closed by now.
    const std::vector<dist::Endpoint> listeners = own_listeners();
    EXPECT_EQ(listeners.size(), rank == 0 ? 2 : 1);
    for (const dist::Endpoint& listener : listeners) {
      ASSERT_EQ(listener.host, "127.0.0.1");
      std::string reason;
      const io::Descriptor stray = dist::connect_to(listener, Deadline(10s), reason);
      const std::string_view request = "GET / HTTP/1.1\r\n\r\n";
      EXPECT_EQ(send(stray.get(), request.data(), request.size(), MSG_NOSIGNAL), request.size()) << reason;
    }
    std::this_thread::sleep_for(600ms);
    check_all_reduce(world, 5);
  }));
}

TEST(RankZeroFirst, TheOthersWaitBeyondTheTimeout) {
  on_ranks(3, {.device = DeviceChoice::cpu, .timeout = 3}, [](World& world) {
    for (const auto pause : {4500ms, 50ms}) {
      const auto path = shared_folder() / std::to_string(pause.count());
      const dist::RankZeroFirst scope(world);
      if (world.rank() == 0) {
        std::this_thread::sleep_for(pause);
        write_file(path, "");
      }
      EXPECT_TRUE(exists(path));
    }
    world.barrier();
  });
}

TEST(Init, RefusesMoreRanksThanGpus) {
  const int gpus = cuda::device_count();
  if (gpus < 2) GTEST_SKIP() << "It needs two GPUs, as the emulator has.";
  expect_passed(run_ranks(gpus + 1, [](int64_t) {
    expect_error([] { (void)dist::init(); }, "GPUs: start one rank for each GPU");
  }));
  expect_passed(run_ranks(2, [](int64_t rank) {
    expect_error([&] { (void)dist::init({.device = rank == 0 ? DeviceChoice::cpu : DeviceChoice::cuda}); },
                 "give every rank a GPU, or choose the CPU");
  }));
}

}  // namespace
}  // namespace wick::test
