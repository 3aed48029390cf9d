#include "wick/dist/cpu/work_queue.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>

#include "wick/tensor/check.h"

namespace wick::dist {

using Clock = std::chrono::steady_clock;

/// Work may outlive its queue. By then the thread has stopped, and neither callback is called again.
struct WorkQueue::Shared {
  Shared(const BackendSetup& setup, std::function<void()> stop)
      : timeout(setup.timeout), diagnose(setup.diagnose), interrupt(std::move(stop)) {}

  void serve() {
    // A write to a dead rank must fail, and not kill the process. Threads that a task starts inherit this.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    // The cores belong to the backward pass that goes on meanwhile.
    set_num_threads(1);

    while (run_next()) {
    }
    const std::lock_guard lock(mutex);
    tasks.clear();
    has_stopped = true;
    task_ended.notify_all();
  }

  bool run_next() {
    std::unique_lock lock(mutex);
    task_added.wait(lock, [&] { return cause || !tasks.empty(); });
    if (cause) return false;
    std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    running_since = Clock::now();
    lock.unlock();
    try {
      task();
    } catch (const std::exception& error) {
      report(error.what());
      return false;
    }
    // Whoever waits must find the task's tensors released.
    task = nullptr;
    lock.lock();
    running_since.reset();
    ++succeeded;
    lock.unlock();
    task_ended.notify_all();
    return true;
  }

  void report(const std::string& symptom) {
    if (const std::lock_guard lock(mutex); cause) return;
    abort(diagnose(symptom));
  }

  void abort(const std::string& reason) {
    {
      const std::lock_guard lock(mutex);
      if (cause) return;
      cause = reason;
    }
    task_added.notify_all();
    interrupt();
  }

  /// Whether task `number` has ended, after waiting up to `max_wait`. Its callers check the timeout, so the
  /// queue needs no watchdog.
  bool has_ended(int64_t number, Seconds max_wait) {
    std::unique_lock lock(mutex);
    const auto is_over = [&] { return succeeded > number || has_stopped; };
    if (is_over() || (max_wait > Seconds(0) && task_ended.wait_for(lock, max_wait, is_over))) return true;
    if (running_since && Clock::now() - *running_since > timeout) {
      lock.unlock();
      report(fmt::format("it waited for the timeout of {} s", timeout.count()));
    }
    return false;
  }

  const Seconds timeout;
  const std::function<std::string(const std::string&)> diagnose;
  const std::function<void()> interrupt;

  std::mutex mutex;
  std::condition_variable task_added;
  std::condition_variable task_ended;
  std::deque<std::function<void()>> tasks;
  int64_t submitted = 0;
  int64_t succeeded = 0;
  std::optional<Clock::time_point> running_since;
  std::optional<std::string> cause;
  bool has_stopped = false;
};

struct WorkQueue::QueuedWork final : Work::State {
  QueuedWork(std::shared_ptr<Shared> its_shared, int64_t its_number)
      : shared(std::move(its_shared)), number(its_number) {}

  void wait() override {
    while (!shared->has_ended(number, Seconds(0.1))) {
    }
    const std::lock_guard lock(shared->mutex);
    if (shared->succeeded <= number) fail("dist", "{}", shared->cause.value_or(""));
  }
  bool is_completed() override { return shared->has_ended(number, Seconds(0)); }

  std::shared_ptr<Shared> shared;
  int64_t number;
};

WorkQueue::WorkQueue(const BackendSetup& setup, std::function<void()> interrupt)
    : shared_(std::make_shared<Shared>(setup, std::move(interrupt))), thread_([this] { shared_->serve(); }) {}

WorkQueue::~WorkQueue() {
  std::unique_lock lock(shared_->mutex);
  const bool is_idle = shared_->succeeded == shared_->submitted;
  if (!shared_->cause) shared_->cause = "the world was closed";
  lock.unlock();
  shared_->task_added.notify_all();
  if (!is_idle) shared_->interrupt();
  thread_.join();
}

Work WorkQueue::submit(std::function<void()> task) {
  std::unique_lock lock(shared_->mutex);
  if (shared_->cause) fail("dist", "{}", *shared_->cause);
  shared_->tasks.push_back(std::move(task));
  const int64_t number = shared_->submitted++;
  lock.unlock();
  shared_->task_added.notify_one();
  return Work(std::make_shared<QueuedWork>(shared_, number));
}

void WorkQueue::abort(const std::string& cause) { shared_->abort(cause); }

}  // namespace wick::dist
