// Threads that make numbered batches ahead of time, and hand them over in order.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::data {

class Prefetcher {
 public:
  using Make = std::function<std::vector<Tensor>(int64_t batch)>;

  /// Makes the batches in [first, end), and never begins one that is `most_ahead` past the next to be taken.
  Prefetcher(int64_t first, int64_t end, int64_t workers, int64_t most_ahead, Make make);
  /// Waits only for the batches that have been begun.
  ~Prefetcher();
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Waits for the next batch. If making it threw, this throws the same, and the batch stays the next.
  std::vector<Tensor> take();
  /// Waits for the next batch, and drops it or its error.
  void skip();
  /// Whether take() would return at once.
  bool next_is_ready();

 private:
  struct Result {
    std::vector<Tensor> tensors;
    std::exception_ptr error;
  };

  void work();
  void stop();
  Result& wait_for_next(std::unique_lock<std::mutex>& lock);
  void remove_next();

  Make make_;
  int64_t end_;
  int64_t most_ahead_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  int64_t next_to_make_;
  int64_t next_to_take_;
  std::map<int64_t, Result> results_;
  std::vector<std::thread> threads_;
};

}  // namespace wick::data
