// Steps that a device may still be working on. Each one's loss, averaged over the ranks, and its time of
// ending reach the host by themselves.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "wick/dist/world.h"
#include "wick/tensor/cuda.h"
#include "wick/train/logs/metrics_file.h"

namespace wick::training {

struct EndedStep {
  StepRecord record;
  /// Whether any rank had been told to stop when it queued the step.
  bool wants_stop = false;
};

class LossQueue {
 public:
  /// How far the host runs ahead of a GPU. It is fixed, so that all ranks hear of a step at the same point.
  static constexpr int64_t lag = 8;

  /// Its clock starts at `seconds`.
  LossQueue(dist::World world, double seconds);

  /// Adds a step whose work has just been queued. Its record gets the loss and the seconds later.
  void add(const StepRecord& record, const Tensor& loss, bool wants_stop);
  /// Removes the oldest step, if it ran on the CPU or more than `keep` are left, and waits for it. Throws
  /// what its kernels have reported.
  std::optional<EndedStep> take(int64_t keep);

 private:
  struct Entry {
    EndedStep step;
    /// The step's end on a GPU. A step without one is complete.
    std::optional<cuda::Event> end{};
    /// The end of the step before. Without it the record has its seconds.
    std::optional<cuda::Event> start{};
  };

  /// The loss and, among several ranks, the wish to stop, each summed over the ranks.
  Tensor summed(const Tensor& loss, bool wants_stop) const;
  void read(EndedStep& step, const Tensor& sums) const;
  Tensor place_of(const StepRecord& record) const;

  dist::World world_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double start_seconds_;
  std::deque<Entry> entries_;
  /// A ring in pinned memory.
  Tensor arrivals_;
  Device last_device_;
  std::optional<cuda::Event> last_end_;
  double last_taken_seconds_ = 0;
};

}  // namespace wick::training
