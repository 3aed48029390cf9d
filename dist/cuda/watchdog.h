// The thread that turns a collective which would wait for ever into an error.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "wick/dist/cuda/communicator.h"
#include "wick/dist/cuda/completion_event.h"

namespace wick::dist {

/// It aborts the communicator when NCCL reports an error, or no task has ended within the timeout. Its own
/// thread never calls the CUDA runtime, where a call that is blocked behind a collective could hold it up.
class Watchdog {
 public:
  /// It uses `communicator` and the setup's `diagnose` until close(), which must be called.
  Watchdog(Communicator& communicator, const BackendSetup& setup);

  /// Runs `queue`, which returns the end of the work that it has queued. The host's time in it is watched
  /// too, as it may wait for the GPU. An error in it ends the job.
  void watch(const std::function<CompletionEvent()>& queue);
  /// Throws the cause, if the job has failed.
  void check() const;
  void abort(const std::string& cause);
  /// Waits until the work has ended or failed.
  void close();

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  /// Waits a moment, and returns false when there is nothing more to watch.
  bool sleep();
  void forget_ended_tasks();
  /// Whether any task is left, as far as the runtime tells in a moment.
  bool has_work();
  void inspect();
  void report(const std::string& symptom);
  void abort_if_failed();

  Communicator& communicator_;
  Seconds timeout_;
  std::function<std::string(const std::string&)> diagnose_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<CompletionEvent> pending_;
  /// It stays set after a task that failed half-way.
  bool is_queueing_ = false;
  bool is_closing_ = false;
  Clock::time_point last_progress_;
  std::exception_ptr failure_;
  /// A run of forget_ended_tasks() that has not been waited for.
  std::future<void> query_;
  std::thread thread_;
};

}  // namespace wick::dist
