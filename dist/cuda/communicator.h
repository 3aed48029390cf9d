// A non-blocking NCCL communicator, which one thread may abort while another waits for it.
#pragma once

#include <functional>
#include <mutex>

#include "wick/dist/backend.h"
#include "wick/dist/cuda/nccl_functions.h"
#include "wick/dist/cuda/shutdown_thread.h"

namespace wick::dist {

class Communicator {
 public:
  Communicator(Device device, Seconds timeout) : device_(device), timeout_(timeout), shutdown_(device) {}
  /// It waits a few seconds at most.
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  void connect(const BackendSetup& setup);
  /// Makes the call, and waits until its work is on the stream.
  void enqueue(const char* name, const std::function<ncclResult_t(ncclComm_t)>& call);
  /// Throws if NCCL has met an error in the background.
  void check_health();
  /// Ends its kernels, which leave wrong values. It does not wait.
  void abort();

 private:
  ncclComm_t handle() const;
  ncclResult_t poll();
  /// Throws unless the call that returned `result` succeeds, now or in the background.
  void wait_for_result(const char* name, ncclResult_t result, const std::function<void()>& meanwhile = {});
  void release(ncclResult_t (*how)(ncclComm_t), Seconds max_wait);

  Device device_;
  Seconds timeout_;
  /// NCCL takes one call at a time, even of ncclCommGetAsyncError, which joins the last call's thread.
  std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
  ShutdownThread shutdown_;
};

}  // namespace wick::dist
