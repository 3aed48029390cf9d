// NCCL's entry points. Only non-blocking communicators are emulated.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

#include "tests/cuda_emulator/nccl/communicator.h"
#include "tests/cuda_emulator/runtime/capture.h"

using namespace emulator;
using namespace emulator::nccl;

namespace {

constexpr std::string_view id_prefix = "emulated-nccl-";

struct Rank {
  Rank(const std::string& name, int rank, int size) : communicator(name, rank, size) {}

  Communicator communicator;
  bool is_connected = false;
  /// The latest call's work, which is queued only after some polls.
  std::function<void()> postponed;
  int polls_left = 0;
  /// Each graph that holds its work has a copy.
  std::shared_ptr<int> graph_token = std::make_shared<int>();
};

using Ranks = Handles<ncclComm_t, Rank, ncclInvalidArgument>;

struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::shared_ptr<Rank> rank = {};
  std::shared_ptr<Stream> stream = {};
  Group operations = {};
  Allocations memory = {};
};
thread_local OpenGroup open_group;

/// As in the real library, it is the whole process's.
struct LastError {
  std::array<char, 1024> text{};
};

/// The real library and its runtime free their state in exit handlers, which their first use registers.
struct Teardown {
  Teardown() { std::atexit(run); }

  static void run() {
    const std::lock_guard lock(state().mutex);
    if (global<Teardown>().closing > 0) abort_with("the process exits while a communicator is being closed");
    global<Teardown>().has_run = true;
  }

  int closing = 0;
  bool has_run = false;
};

ncclResult_t report_error(const char* function, ncclResult_t status, const std::string& reason) {
  set_last_message(function, reason);
  auto& text = global<LastError>().text;
  *fmt::format_to_n(text.data(), text.size() - 1, "{}", reason).out = '\0';
  return status;
}

template <class Body>
ncclResult_t nccl_call(const char* function, const Body& body) {
  const std::lock_guard lock(state().mutex);
  try {
    check_injected(function, ncclInternalError);
    return body();
  } catch (const Refusal<ncclResult_t>& refusal) {
    if (open_group.depth > 0) open_group.error = refusal.status;
    return report_error(function, refusal.status, refusal.reason);
  } catch (const Refusal<cudaError_t>& refusal) {
    if (open_group.depth > 0) open_group.error = ncclUnhandledCudaError;
    return report_error(function, ncclUnhandledCudaError, refusal.reason);
  }
}

void queue(const OpenGroup& group) {
  const auto token = group.stream->capture ? group.rank->graph_token : nullptr;
  const std::shared_ptr<Communicator> communicator(group.rank, &group.rank->communicator);
  const Group& operations = group.operations;
  const std::string name = operations.front().signature();
  submit(group.stream,
         {name, group.memory, 0, [communicator, operations] { communicator->begin(operations); },
          [communicator, token] { return communicator->can_begin(); }});
  submit(group.stream, {name, group.memory, 0, [communicator, operations] { communicator->end(operations); },
                        [communicator] { return communicator->can_end(); }});
  ++state().counters.library_calls;
}

ncclResult_t close_group() {
  OpenGroup group = std::exchange(open_group, {});
  if (group.error != ncclSuccess || group.operations.empty()) return group.error;
  check_no_fault();
  if (state().settings.nccl_polls == 0) {
    queue(group);
    return ncclSuccess;
  }
  Rank& rank = *group.rank;
  rank.polls_left = state().settings.nccl_polls;
  rank.postponed = [group = std::move(group)] { queue(group); };
  return ncclInProgress;
}

ncclResult_t add(const char* function, const Operation& operation, ncclComm_t handle, cudaStream_t on) {
  return nccl_call(function, [&] {
    const auto rank = global<Ranks>().at(handle);
    const Communicator& communicator = rank->communicator;
    if (!rank->is_connected || rank->postponed)
      refuse(ncclInvalidArgument, "the communicator's last call is still in progress");
    const auto stream = find_launch_stream(on);
    if (stream->device != communicator.device()) {
      refuse(ncclInvalidArgument, "the stream is on device {}, but the communicator on device {}",
             stream->device, communicator.device());
    }
    if (open_group.rank && (open_group.rank != rank || open_group.stream != stream))
      refuse(ncclInvalidUsage, "a group of several communicators or streams is not emulated");
    const Allocations memory = operation.check(communicator.rank(), communicator.size(), stream->device);
    if (operation.count > 0 || !operation.is_collective()) {
      open_group.rank = rank;
      open_group.stream = stream;
      open_group.operations.emplace_back(operation).is_captured = stream->capture != nullptr;
      open_group.memory.insert(open_group.memory.end(), memory.begin(), memory.end());
    }
    return open_group.depth > 0 ? ncclSuccess : close_group();
  });
}

ncclResult_t release(const char* function, ncclComm_t handle, bool aborts) {
  return nccl_call(function, [&] {
    const auto rank = global<Ranks>().at(handle);
    if (!aborts && (!rank->is_connected || rank->postponed))
      refuse(ncclInvalidArgument, "the communicator's last call is still in progress");
    if (global<Teardown>().has_run) abort_with("a communicator is closed after the exit handlers have run");
    ++global<Teardown>().closing;
    global<Ranks>().remove(handle);
    state().contexts.insert(current_device());
    rank->postponed = nullptr;
    if (aborts) rank->communicator.abort();
    // The real calls, too, wait for the communicator's kernels, and then until its graphs are destroyed.
    finish_device(rank->communicator.device());
    while (rank->graph_token.use_count() > 1) {
      let_others_in();
      finish_device(rank->communicator.device());
    }
    rank->communicator.say_farewell();
    while (!rank->communicator.have_all_left()) let_others_in();
    --global<Teardown>().closing;
    return ncclSuccess;
  });
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return nccl_call(__func__, [&] {
    *uniqueId = {};
    fmt::format_to(std::begin(uniqueId->internal), "{}{}-{}", id_prefix, getpid(), std::random_device()());
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  return nccl_call(__func__, [&] {
    const ncclConfig_t blank = NCCL_CONFIG_INITIALIZER;
    if (config == nullptr || config->magic != blank.magic || config->blocking != 0)
      refuse(ncclInvalidArgument, "the configuration must start from NCCL_CONFIG_INITIALIZER, and not block");
    if (rank < 0 || rank >= nranks) refuse(ncclInvalidArgument, "there is no rank {} among {}", rank, nranks);
    const std::string name(std::begin(commId.internal), std::ranges::find(commId.internal, '\0'));
    if (!name.starts_with(id_prefix)) refuse(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
    check_driver();
    check_capture_modes("making a communicator");
    global<Teardown>();
    state().contexts.insert(current_device());
    *comm = global<Ranks>().add(std::make_shared<Rank>(name, rank, nranks));
    return ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return nccl_call(__func__, [&, function = __func__] {
    const auto rank = global<Ranks>().at(comm);
    if (!rank->is_connected) rank->is_connected = rank->communicator.connect();
    if (rank->postponed && --rank->polls_left == 0) std::exchange(rank->postponed, nullptr)();
    *asyncError = !rank->is_connected || rank->postponed ? ncclInProgress : ncclSuccess;
    if (const auto& error = rank->communicator.progress())
      *asyncError = report_error(function, error->status, error->reason);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) { return release(__func__, comm, false); }

ncclResult_t ncclCommAbort(ncclComm_t comm) { return release(__func__, comm, true); }

ncclResult_t ncclGroupStart() {
  ++open_group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return nccl_call(__func__, [] {
    if (open_group.depth == 0) refuse(ncclInvalidUsage, "no group is open");
    return --open_group.depth > 0 ? ncclSuccess : close_group();
  });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, {Kind::all_reduce, sendbuff, recvbuff, count, datatype, op}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return add(__func__, {Kind::reduce_scatter, sendbuff, recvbuff, recvcount, datatype, op}, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, {Kind::all_gather, sendbuff, recvbuff, sendcount, datatype}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, {Kind::broadcast, sendbuff, recvbuff, count, datatype, ncclSum, root}, comm, stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(__func__, {Kind::send, sendbuff, nullptr, count, datatype, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(__func__, {Kind::recv, nullptr, recvbuff, count, datatype, ncclSum, peer}, comm, stream);
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array names = {"no error",          "a CUDA error",        "a system error",
                                "an internal error", "an invalid argument", "invalid usage",
                                "a remote error",    "a call in progress"};
  return names.at(result);
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local LastError copy;
  const std::lock_guard lock(state().mutex);
  copy = global<LastError>();
  return copy.text.data();
}
