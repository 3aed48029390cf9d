// NCCL between processes: results, stream order, graphs, and the faults that it must show.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "tests/cuda_emulator/self_tests/support.h"

namespace {

using emulator::StreamOrder;
using testing::Each;
using testing::HasSubstr;
using testing::IsNan;

struct Rank {
  /// Polls until the call is no longer in progress.
  ncclResult_t settle(ncclResult_t result) const {
    while (result == ncclInProgress) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      EXPECT_OK(ncclCommGetAsyncError(comm, &result));
    }
    return result;
  }

  ncclResult_t sum(float* data, size_t count) const {
    return settle(ncclAllReduce(data, data, count, ncclFloat32, ncclSum, comm, stream));
  }

  /// Polls the stream until NCCL has an error, and returns its text.
  std::string await_error() const {
    ncclResult_t state = ncclSuccess;
    while (state == ncclSuccess && cudaStreamQuery(stream) == cudaErrorNotReady)
      state = settle(ncclInProgress);
    std::string text = ncclGetLastError(comm);
    EXPECT_OK(ncclCommAbort(comm));
    return text;
  }

  int next() const { return (rank + 1) % size; }
  int previous() const { return (rank + size - 1) % size; }

  int rank;
  int size;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  ncclResult_t joined = ncclSuccess;
};

/// Runs `body` in a process for each rank, which is on the GPU that `device_of` gives.
void run_ranks(int size, const std::function<void(const Rank&)>& body,
               const std::function<int(int)>& device_of = std::identity()) {
  ncclUniqueId id{};
  EXPECT_OK(ncclGetUniqueId(&id));
  emulator::Settings settings = emulator::settings();
  settings.devices = size;
  std::fflush(stdout);
  std::vector<pid_t> children;
  for (int number = 0; number < size; ++number) {
    if (children.emplace_back(fork()) != 0) continue;
    alarm(60);
    settings.seed = number;
    emulator::configure(settings);
    EXPECT_OK(cudaSetDevice(device_of(number)));
    Rank rank{.rank = number, .size = size, .stream = new_stream()};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    rank.joined = rank.settle(ncclCommInitRankConfig(&rank.comm, size, id, number, &config));
    body(rank);
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

class Nccl : public EmulatorTest {};

class NcclSchedule : public EmulatorTest, public testing::WithParamInterface<StreamOrder> {
 protected:
  NcclSchedule() { emulator::configure({.streams = GetParam()}); }
};
INSTANTIATE_TEST_SUITE_P(, NcclSchedule,
                         testing::Values(StreamOrder::late, StreamOrder::early, StreamOrder::seeded));

TEST_P(NcclSchedule, CollectivesFollowOneAnotherOnAStream) {
  run_ranks(3, [](const Rank& me) {
    const auto r = static_cast<float>(me.rank);
    const Buffer x(Floats{r, 10 * r, 1});
    const Buffer part(1);
    const Buffer whole(3);
    const Buffer root(Floats{r});
    EXPECT_OK(me.sum(x, 2));
    EXPECT_OK(me.settle(ncclReduceScatter(x, part, 1, ncclFloat32, ncclSum, me.comm, me.stream)));
    EXPECT_OK(me.settle(ncclAllGather(part, whole, 1, ncclFloat32, me.comm, me.stream)));
    EXPECT_OK(me.settle(ncclBroadcast(root, root, 1, ncclFloat32, 2, me.comm, me.stream)));
    EXPECT_EQ(whole.read(me.stream), (Floats{9, 90, 3}));
    EXPECT_EQ(root.read(me.stream), Floats{2});
    EXPECT_OK(ncclCommDestroy(me.comm));
  });
}

TEST_P(NcclSchedule, AGroupedRingPassesOnMoreThanASocketHolds) {
  run_ranks(3, [](const Rank& me) {
    constexpr int count = 200'000;
    const Buffer sent(pattern(count, me.rank + 1));
    const Buffer received(count);
    ncclGroupStart();
    EXPECT_OK(ncclSend(sent, count, ncclFloat32, me.next(), me.comm, me.stream));
    EXPECT_OK(ncclRecv(received, count, ncclFloat32, me.previous(), me.comm, me.stream));
    EXPECT_OK(me.settle(ncclGroupEnd()));
    EXPECT_EQ(received.read(me.stream), pattern(count, me.previous() + 1));
  });
}

TEST_P(NcclSchedule, AnUngroupedRingIsADeadlock) {
  run_ranks(3, [](const Rank& me) {
    const Buffer x(Floats{1, 2});
    me.settle(ncclSend(x, 1, ncclFloat32, me.next(), me.comm, me.stream));
    me.settle(ncclRecv(x + 1, 1, ncclFloat32, me.previous(), me.comm, me.stream));
    // At least the last rank to arrive finds it. The others may only see that rank leave.
    EXPECT_THAT(me.await_error(), testing::ContainsRegex("deadlock: 3 ranks|has closed its connection"));
  });
}

TEST_P(NcclSchedule, AGraphReplaysItsCollectivesAndHoldsUpTheCommunicatorsEnd) {
  run_ranks(2, [](const Rank& me) {
    const Buffer x(Floats{static_cast<float>(me.rank + 1)});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(me.stream, cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(me.sum(x, 1));
    EXPECT_OK(me.sum(x, 1));
    EXPECT_OK(cudaStreamEndCapture(me.stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_OK(cudaGraphLaunch(executable, me.stream));
    EXPECT_OK(cudaGraphLaunch(executable, me.stream));
    EXPECT_EQ(x.read(me.stream), Floats{24});

    auto aborted = std::async(std::launch::async, ncclCommAbort, me.comm);
    EXPECT_EQ(aborted.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
    EXPECT_OK(cudaGraphExecDestroy(executable));
    EXPECT_OK(cudaGraphDestroy(graph));
    EXPECT_OK(aborted.get());
  });
}

TEST_F(Nccl, ReducesEachTypeInItsOwnArithmetic) {
  run_ranks(2, [](const Rank& me) {
    const auto reduced = [&]<class T>(std::vector<T> values, ncclDataType_t type, ncclRedOp_t op) {
      const Buffer<T> x(std::vector<T>{values[me.rank]});
      EXPECT_OK(me.settle(ncclAllReduce(x, x, 1, type, op, me.comm, me.stream)));
      return x.read(me.stream)[0];
    };
    EXPECT_EQ(reduced(std::vector<uint8_t>{200, 100}, ncclUint8, ncclSum), 44);
    EXPECT_EQ(reduced(std::vector<int64_t>{INT64_MAX, -3}, ncclInt64, ncclMin), -3);
    EXPECT_EQ(reduced(as_bfloat16({256, 1}), ncclBfloat16, ncclSum), as_bfloat16({256})[0]);
    EXPECT_EQ(reduced(Floats{NAN, 5}, ncclFloat32, ncclMax), 5);
  });
}

TEST_F(Nccl, WorkIsQueuedOnlyWhenTheCallIsNoLongerInProgress) {
  run_ranks(2, [](const Rank& me) {
    const Buffer x(Floats{1});
    EXPECT_EQ(ncclAllReduce(x, x, 1, ncclFloat32, ncclSum, me.comm, me.stream), ncclInProgress);
    EXPECT_EQ(x.read(me.stream), Floats{1});
    EXPECT_REFUSED(me.sum(x, 1), ncclInvalidArgument, "still in progress");
    EXPECT_OK(me.settle(ncclInProgress));
    EXPECT_EQ(x.read(me.stream), Floats{2});
  });
}

TEST_F(Nccl, RefusesBadBuffersAndRanks) {
  run_ranks(1, [](const Rank& me) {
    const Buffer x(4);
    Floats host(4);
    EXPECT_REFUSED(me.sum(x, 5), ncclInvalidArgument, "needs 20 bytes on device 0");
    EXPECT_REFUSED(me.sum(host.data(), 4), ncclInvalidArgument, "pageable");
    EXPECT_REFUSED(ncclAllGather(x, x + 1, 2, ncclFloat32, me.comm, me.stream), ncclInvalidArgument,
                   "overlap");
    ncclGroupStart();
    EXPECT_REFUSED(ncclSend(x, 1, ncclFloat32, 1, me.comm, me.stream), ncclInvalidArgument, "no rank 1");
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    EXPECT_OK(ncclCommDestroy(me.comm));
    EXPECT_REFUSED(me.sum(x, 4), ncclInvalidArgument, "destroyed");
  });
}

TEST_F(Nccl, TwoRanksShareAGpuOnlyIfTheyClaimDifferentHosts) {
  run_ranks(
      2, [](const Rank& me) { EXPECT_REFUSED(me.joined, ncclInvalidUsage, "0 and 1 are both on GPU 0"); },
      [](int) { return 0; });
  run_ranks(
      2, [](const Rank& me) { EXPECT_OK(me.joined); },
      [](int rank) {
        setenv("NCCL_HOSTID", rank == 0 ? "a" : "b", 1);
        return 0;
      });
}

TEST_F(Nccl, RanksMustAgreeOnCountTypeOrderAndCapture) {
  const auto expect_error = [](const char* words,
                               const std::function<ncclResult_t(const Rank&, float*)>& odd) {
    run_ranks(2, [&](const Rank& me) {
      const Buffer x(4);
      me.rank == 0 ? me.sum(x, 2) : me.settle(odd(me, x));
      EXPECT_THAT(me.await_error(), testing::AllOf(HasSubstr("(sum) of 2 float32"), HasSubstr(words)));
    });
  };
  expect_error("of 3 float32", [](const Rank& me, float* x) { return me.sum(x, 3); });
  expect_error("of 2 int64", [](const Rank& me, float* x) {
    return ncclAllReduce(x, x, 2, ncclInt64, ncclSum, me.comm, me.stream);
  });
  expect_error("ncclBroadcast (from 0)", [](const Rank& me, float* x) {
    return ncclBroadcast(x, x, 2, ncclFloat32, 0, me.comm, me.stream);
  });
  expect_error("float32 in a graph", [](const Rank& me, float* x) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(me.stream, cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(me.sum(x, 2));
    EXPECT_OK(cudaStreamEndCapture(me.stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_OK(cudaGraphLaunch(executable, me.stream));
    EXPECT_OK(cudaGraphExecDestroy(executable));
    EXPECT_OK(cudaGraphDestroy(graph));
    return ncclSuccess;
  });
}

TEST_F(Nccl, ARankThatWaitsForItselfFindsTheDeadlock) {
  run_ranks(1, [](const Rank& me) {
    const Buffer x(1);
    EXPECT_OK(me.settle(ncclSend(x, 1, ncclFloat32, 0, me.comm, me.stream)));
    EXPECT_THAT(me.await_error(), HasSubstr("deadlock"));
  });
}

TEST_F(Nccl, ALostPeerLeavesEveryThreadWaitingUntilAnAbort) {
  run_ranks(2, [](const Rank& me) {
    if (me.rank == 1) return;
    const Buffer x(Floats{1, 2});
    EXPECT_OK(me.sum(x, 2));
    auto values = std::async(std::launch::async, [&] { return x.read(me.stream); });
    while (emulator::counters().waits_for_peers == 0) std::this_thread::yield();
    auto query = std::async(std::launch::async, cudaStreamQuery, me.stream);
    EXPECT_EQ(query.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
    while (me.settle(ncclInProgress) == ncclSuccess) std::this_thread::yield();
    EXPECT_STREQ(ncclGetLastError(me.comm), "rank 1 has closed its connection");
    EXPECT_OK(ncclCommAbort(me.comm));
    EXPECT_THAT(values.get(), Each(IsNan()));
  });
}

}  // namespace
