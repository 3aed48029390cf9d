#include "wick/data/prefetcher.h"

#include <system_error>

#include "wick/tensor/check.h"

namespace wick::data {

Prefetcher::Prefetcher(int64_t first, int64_t end, int64_t workers, int64_t most_ahead, Make make)
    : make_(std::move(make)), end_(end), most_ahead_(most_ahead), next_to_make_(first), next_to_take_(first) {
  try {
    while (std::ssize(threads_) < std::min(workers, end - first)) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    fail("Loader", "cannot start {} workers: {}; lower num_workers", workers, error.what());
  }
}

Prefetcher::~Prefetcher() { stop(); }

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    next_to_make_ = end_;
  }
  has_room_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Prefetcher::work() {
  // Otherwise each worker's ops would start a team of threads of their own.
  set_num_threads(1);
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock,
                   [&] { return next_to_make_ >= end_ || next_to_make_ - next_to_take_ < most_ahead_; });
    if (next_to_make_ >= end_) return;
    const int64_t batch = next_to_make_++;
    lock.unlock();
    Result result;
    try {
      result.tensors = make_(batch);
    } catch (...) {
      result.error = std::current_exception();
    }
    lock.lock();
    results_.emplace(batch, std::move(result));
    if (batch == next_to_take_) has_result_.notify_one();
  }
}

Prefetcher::Result& Prefetcher::wait_for_next(std::unique_lock<std::mutex>& lock) {
  has_result_.wait(lock, [&] { return results_.contains(next_to_take_); });
  return results_.at(next_to_take_);
}

void Prefetcher::remove_next() {
  results_.erase(next_to_take_++);
  has_room_.notify_one();
}

std::vector<Tensor> Prefetcher::take() {
  std::unique_lock lock(mutex_);
  Result& result = wait_for_next(lock);
  if (result.error) std::rethrow_exception(result.error);
  std::vector<Tensor> tensors = std::move(result.tensors);
  remove_next();
  return tensors;
}

void Prefetcher::skip() {
  std::unique_lock lock(mutex_);
  wait_for_next(lock);
  remove_next();
}

bool Prefetcher::next_is_ready() {
  const std::lock_guard lock(mutex_);
  const auto next = results_.find(next_to_take_);
  return next != results_.end() && !next->second.error;
}

}  // namespace wick::data
