// Sharing out work whose results do not depend on which thread does what.
#pragma once

#include <atomic>
#include <vector>

#include "wick/ops/cpu/conv_work.h"

namespace wick::cpu {

inline int64_t length(Span span) { return span.end - span.begin; }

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

/// Calls `body(task)` for each task. A worker takes its own piece in order, and then helps the others, since
/// over some microseconds one core often starts later or runs slower than the next.
template <class Body>
void for_each_task(int64_t workers, int64_t tasks, const Body& body) {
  struct alignas(64) Counter {
    std::atomic<int64_t> taken = 0;
  };
  workers = std::min(workers, tasks);
  std::vector<Counter> counters(workers);
  parallel_for(workers, parallel_threshold, [=, counter = counters.data()](int64_t first, int64_t /*last*/) {
    for (int64_t turn = 0; turn < workers; ++turn) {
      const int64_t owner = (first + turn) % workers;
      const Span own = piece(tasks, workers, owner);
      for (int64_t task = 0; (task = own.begin + counter[owner].taken++) < own.end;) body(task);
    }
  });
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
