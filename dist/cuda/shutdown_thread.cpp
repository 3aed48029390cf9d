#include "wick/dist/cuda/shutdown_thread.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "wick/tensor/cuda/runtime.h"

namespace wick::dist {

class ShutdownThread::Thread {
 public:
  explicit Thread(std::packaged_task<void()> task) : ended_(task.get_future()), thread_(std::move(task)) {}

  /// Returns false if the thread is still at work at the deadline.
  bool join(const Deadline& deadline) {
    while (ended_.wait_for(std::chrono::milliseconds(deadline.milliseconds_left())) !=
           std::future_status::ready) {
      if (deadline.has_passed()) return false;
    }
    std::call_once(joined_, [&] { thread_.join(); });
    return true;
  }

 private:
  std::future<void> ended_;
  std::thread thread_;
  std::once_flag joined_;
};

namespace {

/// The other ranks may have work left, so the program goes on after this long.
constexpr Seconds longest_wait(5);

struct Registry {
  std::mutex mutex;
  bool is_exiting = false;
  std::vector<std::pair<std::shared_ptr<ShutdownThread::Thread>, Deadline>> started;
};

/// The registry is never destroyed, as a World may be static.
Registry& registry() {
  static auto* const all = new Registry;
  return *all;
}

void at_exit(int status, void* /*unused*/) {
  const std::lock_guard lock(registry().mutex);
  registry().is_exiting = true;
  for (const auto& [thread, deadline] : registry().started) {
    if (thread->join(deadline)) continue;
    // The handlers that follow would free what the thread uses.
    std::fflush(nullptr);
    std::_Exit(status);
  }
}

}  // namespace

void wait_for_shutdowns_at_exit() {
  static std::once_flag registered;
  std::call_once(registered, on_exit, at_exit, nullptr);
}

ShutdownThread::ShutdownThread(Device device)
    : thread_(
          std::make_shared<Thread>(std::packaged_task<void()>([device, call = call_.get_future()]() mutable {
            // NCCL ends by selecting the thread's own GPU again.
            cuda::warn(cudaSetDevice(device.index()), "cudaSetDevice");
            call.get()();
          }))) {}

ShutdownThread::~ShutdownThread() {
  if (!has_started_) call_.set_value([] {});
  thread_->join(Deadline(has_started_ ? longest_wait : Seconds(INFINITY)));
}

void ShutdownThread::start(std::function<void()> call, Seconds max_wait) {
  wait_for_shutdowns_at_exit();
  const std::lock_guard lock(registry().mutex);
  if (registry().is_exiting) return;
  registry().started.emplace_back(thread_, Deadline(max_wait));
  call_.set_value(std::move(call));
  has_started_ = true;
}

}  // namespace wick::dist
