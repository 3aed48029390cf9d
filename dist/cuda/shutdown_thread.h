// The thread on which a communicator is destroyed or aborted. Either call blocks until the machine's other
// ranks have closed theirs, which a stalled rank never does.
#pragma once

#include <functional>
#include <future>
#include <memory>

#include "wick/base/deadline.h"
#include "wick/tensor/device.h"

namespace wick::dist {

/// Call it after NCCL has set itself up, so that this exit handler runs before those of NCCL and CUDA. It
/// waits for the shutdowns under way and lets no other begin. If one outlasts its `max_wait`, the process
/// ends there, with its exit status.
void wait_for_shutdowns_at_exit();

class ShutdownThread {
 public:
  /// The thread selects `device` now, since a blocked call may hold up the runtime when an abort is due.
  explicit ShutdownThread(Device device);
  /// It waits a few seconds at most.
  ~ShutdownThread();
  ShutdownThread(const ShutdownThread&) = delete;
  ShutdownThread& operator=(const ShutdownThread&) = delete;

  /// Starts `call`, at most once, and does not wait.
  void start(std::function<void()> call, Seconds max_wait);

  class Thread;

 private:
  std::promise<std::function<void()>> call_;
  std::shared_ptr<Thread> thread_;
  bool has_started_ = false;
};

}  // namespace wick::dist
