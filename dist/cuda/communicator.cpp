#include "wick/dist/cuda/communicator.h"

#include <cstdlib>
#include <thread>

#include "wick/tensor/check.h"
#include "wick/tensor/cuda/runtime.h"

namespace wick::dist {
namespace {

using namespace std::chrono_literals;

/// A failed rank must end soon, for its launcher to end the stalled ones.
constexpr auto longest_abort = 5s;
/// A steady call is queued well within this. The first ones make connections, which takes far longer.
constexpr auto longest_spin = 2ms;

void check(const char* name, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail(name, "NCCL reports {}: {}", ncclGetErrorString(result), ncclGetLastError(nullptr));
}

ncclUniqueId shared_id(const BackendSetup& setup) {
  const std::string key = "nccl/id";
  ncclUniqueId id{};
  if (setup.placement.rank == 0) {
    check("ncclGetUniqueId", ncclGetUniqueId(&id));
    setup.store.set(key, std::string(std::begin(id.internal), std::end(id.internal)));
  } else {
    setup.await(key).copy(std::data(id.internal), std::size(id.internal));
  }
  return id;
}

}  // namespace

Communicator::~Communicator() {
  // The end of a kernel does not mean that the network has its data, which aborting would drop.
  ncclResult_t state = ncclInternalError;
  if (handle_ != nullptr) ncclCommGetAsyncError(handle_, &state);
  if (state == ncclSuccess) {
    release(ncclCommDestroy, timeout_);
  } else {
    abort();
  }
}

void Communicator::connect(const BackendSetup& setup) {
  const Placement& placement = setup.placement;
  cuda::select(device_);
  // NCCL would listen on the machine's outward interface.
  if (placement.local_size == placement.size) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  const ncclUniqueId id = shared_id(setup);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  wait_for_result("ncclCommInitRankConfig",
                  ncclCommInitRankConfig(&handle_, static_cast<int>(placement.size), id,
                                         static_cast<int>(placement.rank), &config),
                  setup.throw_if_failed);
  wait_for_shutdowns_at_exit();
}

void Communicator::enqueue(const char* name, const std::function<ncclResult_t(ncclComm_t)>& call) {
  cuda::select(device_);
  std::unique_lock lock(mutex_);
  const ncclResult_t result = call(handle());
  lock.unlock();
  wait_for_result(name, result);
}

void Communicator::check_health() { check("a collective", poll()); }

void Communicator::abort() { release(ncclCommAbort, longest_abort); }

ncclComm_t Communicator::handle() const {
  if (handle_ == nullptr) fail("a collective", "NCCL was aborted");
  return handle_;
}

ncclResult_t Communicator::poll() {
  const std::lock_guard lock(mutex_);
  ncclResult_t state = ncclSuccess;
  check("ncclCommGetAsyncError", ncclCommGetAsyncError(handle(), &state));
  return state;
}

void Communicator::wait_for_result(const char* name, ncclResult_t result,
                                   const std::function<void()>& meanwhile) {
  const auto start = std::chrono::steady_clock::now();
  for (; result == ncclInProgress; result = poll()) {
    if (meanwhile) meanwhile();
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout_) fail(name, "timed out after {} s, waiting for the other ranks", timeout_.count());
    if (waited < longest_spin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(1ms);
    }
  }
  check(name, result);
}

void Communicator::release(ncclResult_t (*how)(ncclComm_t), Seconds max_wait) {
  const std::lock_guard lock(mutex_);
  if (handle_ != nullptr) shutdown_.start(std::bind_front(how, std::exchange(handle_, nullptr)), max_wait);
}

}  // namespace wick::dist
