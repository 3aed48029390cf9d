// Ranks that die, stall, throw or disagree. Each test checks the error that the other ranks get.
#include <gtest/gtest.h>

#include <csignal>
#include <thread>

#include "tests/dist/ranks.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using dist::Algorithm;
using dist::ReduceOp;
using dist::World;

/// The default timeout is beyond the ranks' deadline, so a test that passes with it did not wait for it.
World join(double timeout = 600, Algorithm algorithm = Algorithm::automatic) {
  return dist::init({.device = dist::DeviceChoice::cpu, .timeout = timeout, .all_reduce = algorithm});
}

constexpr double short_timeout = 3;

void reduce_for_ever(const World& world, int64_t length = 100) {
  const Tensor values = zeros({length});
  for (;;) world.all_reduce(values);
}

struct Death {
  int64_t size;
  int64_t victim;
  Algorithm algorithm;
};

std::ostream& operator<<(std::ostream& stream, const Death& death) {
  return stream << death.victim << "_of_" << death.size;
}

class DeadRank : public testing::TestWithParam<Death> {};
INSTANTIATE_TEST_SUITE_P(, DeadRank,
                         testing::Values(Death{2, 1, Algorithm::ring}, Death{3, 0, Algorithm::engine},
                                         Death{4, 2, Algorithm::engine}, Death{4, 0, Algorithm::ring}),
                         testing::PrintToStringParamName());

TEST_P(DeadRank, IsNamedByAllOthers) {
  const Death death = GetParam();
  const auto endings = run_ranks(death.size, [&](int64_t rank) {
    const World world = join(600, death.algorithm);
    world.barrier();
    if (rank == death.victim) {
      // With tensors this large, it dies in the middle of a transfer.
      std::thread([] {
        std::this_thread::sleep_for(200ms);
        raise(SIGKILL);
      }).detach();
    }
    const std::string cause = death.victim == 0 ? "dist: rank 0, which serves the job's store, has died"
                                                : fmt::format("dist: rank {} has died", death.victim);
    expect_error([&] { reduce_for_ever(world, 4 << 20); }, cause);
    expect_error([&] { world.barrier(); }, cause);
  });
  expect_passed(endings, death.victim);
}

TEST(Failure, ADeathIsNoticedWithoutAnyTransfer) {
  const auto endings = run_ranks(3, [](int64_t rank) {
    const World world = join();
    world.barrier();
    if (rank == 0) {
      const dist::RankZeroFirst scope(world);
      while (!exists(shared_folder() / "told")) std::this_thread::sleep_for(10ms);
      return;
    }
    if (rank == 1) {
      std::this_thread::sleep_for(200ms);
      raise(SIGKILL);
    }
    expect_error([&] { const dist::RankZeroFirst scope(world); }, "rank 1 has died");
    write_file(shared_folder() / "told", "");
  });
  expect_passed(endings, 1);
}

TEST(Failure, ARankThatCannotListenEndsTheOthersWait) {
  expect_passed(run_ranks(2, [](int64_t rank) {
    // As on two machines, for only there does the interface count.
    setenv("LOCAL_RANK", "0", 1);
    setenv("LOCAL_WORLD_SIZE", "1", 1);
    setenv("GLOO_SOCKET_IFNAME", rank == 1 ? "absent0" : "lo", 1);
    expect_error([] { join(); }, "rank 1 reports: Gloo: cannot listen on absent0");
  }));
}

TEST(Failure, AStalledRankIsNamedAtTheTimeout) {
  expect_passed(run_ranks(4, [](int64_t rank) {
    const World world = join(short_timeout);
    const auto start = std::chrono::steady_clock::now();
    world.barrier();
    while (rank == 2 && !exists(shared_folder() / "told")) std::this_thread::sleep_for(10ms);
    for (const char* words :
         {"dist: rank 2 has stalled before", "collective 2, all_reduce(float32 [100], sum",
          "its last call was barrier()", "the timeout of 3 s"})
      expect_error([&] { reduce_for_ever(world); }, words);
    EXPECT_GT(std::chrono::steady_clock::now() - start, 3s);
    write_file(shared_folder() / "told", "");
  }));
}

/// To the others, a stopped rank is one behind a cut link: its sockets stay open, and nothing comes.
class SilentRank : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, SilentRank, testing::Values(0, 1), testing::PrintToStringParamName());

TEST_P(SilentRank, IsNamedAtTheTimeout) {
  const auto endings = run_ranks(3, [](int64_t rank) {
    const World world = join(short_timeout);
    const auto start = std::chrono::steady_clock::now();
    world.barrier();
    if (rank == GetParam()) raise(SIGSTOP);
    expect_error([&] { reduce_for_ever(world); },
                 GetParam() == 0 ? "dist: rank 0, which serves the job's store, has died or is cut off"
                                 : "dist: rank 1 does not answer");
    EXPECT_GT(std::chrono::steady_clock::now() - start, 2s);
  });
  expect_passed(endings, GetParam());
}

TEST(Failure, ClosingDoesNotWaitForASilentStore) {
  const auto endings = run_ranks(2, [](int64_t rank) {
    const World world = join();
    world.barrier();
    if (rank == 0) raise(SIGSTOP);
    std::this_thread::sleep_for(500ms);
  });
  expect_passed(endings, 0);
}

/// `calls` gets whether this rank is the odd one out. Each case has a world of its own.
void expect_conflict(const std::function<void(const World&, bool)>& calls,
                     std::initializer_list<std::string_view> words) {
  const World world = join();
  world.barrier();
  const auto go_on = [&] {
    calls(world, world.rank() == 1);
    reduce_for_ever(world);
  };
  for (const std::string_view text : words) expect_error(go_on, text);
}

TEST(Failure, RanksThatDisagreeAreToldWhoDidWhat) {
  expect_passed(run_ranks(3, [](int64_t) {
    expect_conflict(
        [](const World& world, bool is_odd) {
          const Tensor values = ones({is_odd ? 5 : 4});
          world.all_reduce(values);
          ADD_FAILURE() << "It returned " << values;
        },
        {"the ranks disagree on collective 2", "rank 1 called all_reduce(float32 [5], sum",
         " called all_reduce(float32 [4], sum"});
    expect_conflict(
        [](const World& world, bool is_odd) {
          world.all_gather(ones({3}, {.dtype = is_odd ? DType::int64 : DType::float64}),
                           ones({1}, {.dtype = is_odd ? DType::int64 : DType::float64}));
        },
        {"rank 1 called all_gather(input int64 [1])", "all_gather(input float64 [1])"});
    expect_conflict(
        [](const World& world, bool is_odd) {
          world.all_reduce(ones({0}), {is_odd ? ReduceOp::max : ReduceOp::min});
        },
        {"collective 2", "rank 1 called all_reduce(float32 [0], max"});
    expect_conflict([](const World& world, bool is_odd) { world.broadcast(ones({2}), is_odd ? 1 : 0); },
                    {"rank 1 called broadcast(float32 [2], from rank 1)"});
    expect_conflict(
        [](const World& world, bool is_odd) {
          world.broadcast(
              ones({2, 3, 4}).contiguous(is_odd ? MemoryFormat::channels_last : MemoryFormat::contiguous));
        },
        {"rank 1 called broadcast(float32 [2, 3, 4] that lies in memory in the order [0, 2, 1]"});
    // As on a GPU, the ranks are far past the difference by the time that anyone looks.
    expect_conflict(
        [](const World& world, bool is_odd) {
          for (int i = 0; i < 1000; ++i) {
            if (i == (is_odd ? 7 : 8)) world.barrier({.async_op = true});
            world.all_reduce(ones({1}), {.async_op = true});
          }
        },
        {"collective 9", "rank 1 called barrier()", " called all_reduce(float32 [1]"});
  }));
}

TEST(Failure, TransfersThatCannotMatchAreErrors) {
  expect_passed(run_ranks(2, [](int64_t) {
    expect_conflict(
        [](const World& world, bool is_odd) {
          world.send(ones({2}), is_odd ? 0 : 1, {.async_op = true});
          world.recv(ones({2}), is_odd ? 0 : 1);
        },
        {"transfer 1: rank 0 called send(float32 [2], to rank 1), but rank 1 called send(float32 [2], to "
         "rank 0)"});
    expect_conflict(
        [](const World& world, bool is_odd) { is_odd ? world.recv(ones({2}), 0) : world.send(ones({3}), 1); },
        {"rank 0 called send(float32 [3], to rank 1), but rank 1 called recv(float32 [2], from rank 0)"});
    expect_conflict(
        [](const World& world, bool is_odd) {
          if (is_odd) world.recv(ones({2}), 0);
        },
        {"rank 1 called recv(float32 [2], from rank 0), but rank 0 went on to collective 2"});
  }));
}

TEST(Failure, ARankWithFewerBatchesIsNamed) {
  expect_passed(run_ranks(4, [](int64_t rank) {
    for (const int64_t early : {0, 2}) {
      const World world = join();
      for (int batch = 0; batch < 3; ++batch) world.all_reduce(ones({100}));
      if (rank == early) continue;
      expect_error([&] { reduce_for_ever(world); }, fmt::format("rank {} has left the job without", early));
      expect_error([&] { reduce_for_ever(world); }, "collective 4, all_reduce(float32 [100], sum");
    }
  }));
}

TEST(Failure, ARankThatThrowsPassesItsMessageOn) {
  expect_passed(run_ranks(3, [](int64_t rank) {
    const auto train = [&](const std::function<void()>& fault) {
      const World world = join();
      if (rank == 2) fault();
      reduce_for_ever(world);
    };
    expect_error([&] { train([] { fail("loader", "cat.jpg is cut short"); }); },
                 rank == 2 ? "loader: cat.jpg" : "rank 2 has failed: loader: cat.jpg is cut short");
    // That error is over, so it is not taken for the next.
    try {
      train([] { throw std::out_of_range("not Wick's"); });
    } catch (const std::exception& error) {
      EXPECT_STREQ(error.what(),
                   rank == 2 ? "not Wick's"
                             : "dist: rank 2 has failed: it threw an exception, which its own output shows");
    }
  }));
}

TEST(RankZeroFirst, FailsTheOthersIfRankZeroThrows) {
  on_ranks(3, [](World& world) {
    const auto prepare = [&] {
      const dist::RankZeroFirst scope(world);
      EXPECT_EQ(world.rank(), 0);
      fail("download", "the server is away");
    };
    expect_error(prepare,
                 world.rank() == 0 ? "download: the server" : "rank 0 has failed: download: the server");
    expect_error([&] { world.barrier(); }, "rank 0 has failed");
  });
}

}  // namespace
}  // namespace wick::test
