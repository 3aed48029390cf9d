// A call's kernels push the model's small objects out of the caches, and the next call's forward() then waits
// for memory at each tensor's header. So a call notes what it reads, and the next fetches that a little
// early.
#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "wick/ops/cpu/prefetch.h"

namespace wick::inference {

/// One lives for each call. Its addresses are only hints, and need not stay valid.
class Trail {
  struct Step {
    const void* address;
    int64_t bytes;
  };

 public:
  /// The trail of a model's last call. Many threads may share one.
  class Last {
    friend Trail;

    std::mutex mutex_;
    std::vector<Step> steps_;
  };

  [[nodiscard]] explicit Trail(Last& last) : last_(last), outer_(std::exchange(innermost, this)) {
    const std::lock_guard lock(last.mutex_);
    steps_ = last.steps_;
  }

  ~Trail() {
    innermost = outer_;
    steps_.resize(taken_);
    const std::lock_guard lock(last_.mutex_);
    last_.steps_.swap(steps_);
  }

  Trail(const Trail&) = delete;
  Trail& operator=(const Trail&) = delete;

  /// Adds the object to this thread's trail, if it has one.
  template <class T>
  static void note(const T& object) {
    if (innermost != nullptr) innermost->take({&object, sizeof object});
  }

 private:
  /// This is about two layers.
  static constexpr size_t lead = 32;
  /// A shared object's counts lie just before it.
  static constexpr int64_t counts = 16;
  static inline thread_local Trail* innermost = nullptr;

  void take(Step step) {
    if (taken_ + lead < steps_.size()) {
      const auto [address, bytes] = steps_[taken_ + lead];
      const auto before = static_cast<int64_t>((reinterpret_cast<uintptr_t>(address) - counts) % 64) + counts;
      cpu::prefetch(address, before + bytes, -before);
    }
    if (taken_ == steps_.size()) steps_.emplace_back();
    steps_[taken_++] = step;
  }

  Last& last_;
  Trail* outer_;
  /// This call's first `taken_` steps, and then the rest of the last call's.
  std::vector<Step> steps_;
  size_t taken_ = 0;
};

}  // namespace wick::inference
