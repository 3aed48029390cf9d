#include "wick/dist/cuda/watchdog.h"

#include "wick/tensor/check.h"
#include "wick/tensor/cuda/collective_hooks.h"

namespace wick::dist {
namespace {

using namespace std::chrono_literals;

constexpr auto period = 20ms;
constexpr auto period_when_closing = 1ms;
/// An aborted kernel may release its peers' kernels with wrong values, so the peers get this long to hear of
/// the failure first.
constexpr auto notice = 1s;
/// Two of these are shorter, so that this rank spoils its results before a peer aborts.
constexpr auto longest_query = 300ms;

}  // namespace

Watchdog::Watchdog(Communicator& communicator, const BackendSetup& setup)
    : communicator_(communicator),
      timeout_(setup.timeout),
      diagnose_(setup.diagnose),
      thread_(&Watchdog::run, this) {}

void Watchdog::watch(const std::function<CompletionEvent()>& queue) {
  {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (pending_.empty()) last_progress_ = Clock::now();
    is_queueing_ = true;
  }
  try {
    CompletionEvent end = queue();
    const std::lock_guard lock(mutex_);
    pending_.push_back(std::move(end));
    is_queueing_ = false;
  } catch (const std::exception& error) {
    report(error.what());
  }
  check();
}

void Watchdog::check() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Watchdog::abort(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::make_exception_ptr(Error("dist: " + cause));
  changed_.notify_one();
}

void Watchdog::close() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Watchdog::run() {
  try {
    while (sleep()) inspect();
  } catch (const std::exception& error) {
    report(error.what());
  }
  abort_if_failed();
}

bool Watchdog::sleep() {
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return failure_ || (is_closing_ && pending_.empty()); };
  if (!is_over()) changed_.wait_for(lock, is_closing_ ? period_when_closing : period);
  return !is_over();
}

void Watchdog::forget_ended_tasks() {
  std::unique_lock lock(mutex_);
  while (!pending_.empty()) {
    {
      // No call into CUDA is made under the lock, the event's destruction included.
      const CompletionEvent oldest = pending_.front();
      lock.unlock();
      if (!oldest.has_happened()) return;
      const std::lock_guard again(mutex_);
      pending_.pop_front();
      last_progress_ = Clock::now();
    }
    lock.lock();
  }
}

bool Watchdog::has_work() {
  if (const std::lock_guard lock(mutex_); pending_.empty()) return is_queueing_;
  if (!query_.valid()) query_ = std::async(std::launch::async, &Watchdog::forget_ended_tasks, this);
  if (query_.wait_for(longest_query) == std::future_status::ready) query_.get();
  const std::lock_guard lock(mutex_);
  return is_queueing_ || !pending_.empty();
}

void Watchdog::inspect() {
  if (!has_work()) return;
  communicator_.check_health();
  const std::lock_guard lock(mutex_);
  if (Clock::now() - last_progress_ > timeout_)
    fail("a collective", "timed out after {} s, waiting for the other ranks", timeout_.count());
}

void Watchdog::report(const std::string& symptom) {
  if (const std::lock_guard lock(mutex_); failure_) return;
  abort(diagnose_(symptom));
}

void Watchdog::abort_if_failed() {
  std::unique_lock lock(mutex_);
  const std::exception_ptr failure = failure_;
  lock.unlock();
  if (!failure) return;
  try {
    if (has_work()) {
      cuda::spoil_results(failure);
      std::this_thread::sleep_for(notice);
      cuda::abandon_work();
    }
  } catch (const Error&) {
    // The GPU itself has failed.
    cuda::spoil_results(failure);
  }
  communicator_.abort();
}

}  // namespace wick::dist
