#include "wick/dist/cpu/work_queue.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>

#include "wick/tensor/check.h"

namespace wick::dist {

using Clock = std::chrono::steady_clock;

/// Work may outlive its lane. By then the thread has stopped, and neither callback is called again.
struct Lane::Queue {
  Queue(const EngineSetup& setup, std::function<void()> stop)
      : timeout(setup.timeout), diagnose(setup.diagnose), interrupt(std::move(stop)) {}

  void serve() {
    // A write to a dead rank must fail, and not kill the process. Threads that a job starts inherit this.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    // The cores belong to the backward pass that goes on meanwhile.
    set_num_threads(1);

    while (run_next()) {
    }
    const std::lock_guard lock(mutex);
    jobs.clear();
    has_stopped = true;
    job_ended.notify_all();
  }

  bool run_next() {
    std::unique_lock lock(mutex);
    job_added.wait(lock, [&] { return cause || !jobs.empty(); });
    if (cause) return false;
    std::function<void()> job = std::move(jobs.front());
    jobs.pop_front();
    running_since = Clock::now();
    lock.unlock();
    try {
      job();
    } catch (const std::exception& error) {
      report(error.what());
      return false;
    }
    // Whoever waits must find the job's tensors released.
    job = nullptr;
    lock.lock();
    running_since.reset();
    ++succeeded;
    lock.unlock();
    job_ended.notify_all();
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
    job_added.notify_all();
    interrupt();
  }

  /// Whether job `number` has ended, after waiting up to `patience`. Those who ask keep the time, so the lane
  /// needs no watchdog.
  bool has_ended(int64_t number, Seconds patience) {
    std::unique_lock lock(mutex);
    const auto is_over = [&] { return succeeded > number || has_stopped; };
    if (is_over() || (patience > Seconds(0) && job_ended.wait_for(lock, patience, is_over))) return true;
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
  std::condition_variable job_added;
  std::condition_variable job_ended;
  std::deque<std::function<void()>> jobs;
  int64_t submitted = 0;
  int64_t succeeded = 0;
  std::optional<Clock::time_point> running_since;
  std::optional<std::string> cause;
  bool has_stopped = false;
};

struct Lane::Ticket final : Work::State {
  Ticket(std::shared_ptr<Queue> its_queue, int64_t its_number)
      : queue(std::move(its_queue)), number(its_number) {}

  void wait() override {
    while (!queue->has_ended(number, Seconds(0.1))) {
    }
    const std::lock_guard lock(queue->mutex);
    if (queue->succeeded <= number) fail("dist", "{}", queue->cause.value_or(""));
  }
  bool is_completed() override { return queue->has_ended(number, Seconds(0)); }

  std::shared_ptr<Queue> queue;
  int64_t number;
};

Lane::Lane(const EngineSetup& setup, std::function<void()> interrupt)
    : queue_(std::make_shared<Queue>(setup, std::move(interrupt))), thread_([this] { queue_->serve(); }) {}

Lane::~Lane() {
  std::unique_lock lock(queue_->mutex);
  const bool is_idle = queue_->succeeded == queue_->submitted;
  if (!queue_->cause) queue_->cause = "the world was closed";
  lock.unlock();
  queue_->job_added.notify_all();
  if (!is_idle) queue_->interrupt();
  thread_.join();
}

Work Lane::submit(std::function<void()> job) {
  std::unique_lock lock(queue_->mutex);
  if (queue_->cause) fail("dist", "{}", *queue_->cause);
  queue_->jobs.push_back(std::move(job));
  const int64_t number = queue_->submitted++;
  lock.unlock();
  queue_->job_added.notify_one();
  return Work(std::make_shared<Ticket>(queue_, number));
}

void Lane::abort(const std::string& cause) { queue_->abort(cause); }

}  // namespace wick::dist
