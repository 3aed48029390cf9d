// Sharing out work whose results do not depend on which thread does what.
#pragma once

#include <vector>

#include "wick/ops/cpu/conv_work.h"

namespace wick::cpu {

/// The threads that so many element operations are worth.
inline int64_t workers_worth(int64_t operations) {
  return std::clamp<int64_t>(operations / parallel_threshold, 1, get_num_threads());
}

/// Memory that this thread keeps, so that it stays in this core's cache from one op to the next.
inline float* thread_scratch(int64_t words) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> memory;
  memory.resize(std::max<size_t>(memory.size(), ceil_div(words, 16)));
  return reinterpret_cast<float*>(memory.data());
}

/// Calls `body(task)` for each task, on so many workers.
template <class Body>
void for_each_task(int64_t workers, int64_t count, const Body& body) {
  workers = std::min(workers, count);
  Tasks tasks(workers, count);
  parallel_for(workers, parallel_threshold,
               [&tasks, body](int64_t first, int64_t /*last*/) { tasks.work(first, body); });
}

/// Channels-last images cut into tasks. Large maps are cut into rows and small ones into channels, as a 1 x 1
/// convolution cuts them, so that a thread mostly reads what it wrote.
class ImageTasks {
 public:
  static constexpr int64_t least_channels = 16;

  /// `lines` are the rows of all the images.
  ImageTasks(int64_t lines, int64_t width, int64_t channels, int64_t workers)
      : lines_(lines),
        channels_(channels),
        by_channels_(lines * width <= channels && channels >= least_channels),
        count_(std::min(by_channels_ ? channels / least_channels : lines, workers > 1 ? 4 * workers : 1)) {}

  int64_t count() const { return count_; }
  Span lines(int64_t task) const { return by_channels_ ? Span{0, lines_} : piece(lines_, count_, task); }
  Span channels(int64_t task) const {
    if (!by_channels_) return {0, channels_};
    const Span vectors = piece(channels_ / least_channels, count_, task);
    return {vectors.begin * least_channels, task + 1 == count_ ? channels_ : vectors.end * least_channels};
  }

 private:
  int64_t lines_;
  int64_t channels_;
  bool by_channels_;
  int64_t count_;
};

}  // namespace wick::cpu
