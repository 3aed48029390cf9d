// Device and pinned memory, which may still be in use on a stream when its tensor is freed.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "wick/tensor/allocator.h"
#include "wick/tensor/cuda.h"

namespace wick::cuda {

/// A cache that holds a freed block back until the other streams that used it have caught up.
class StreamAwareAllocator {
 public:
  StreamAwareAllocator(std::string name, std::unique_ptr<MemorySource> source)
      : cache_(std::move(name), std::move(source)) {}

  std::byte* allocate(int64_t bytes, Pool pool);
  /// It makes no call to CUDA beyond what the cache does, so it is safe during a capture.
  /// `pressure` is the bytes that the block counts towards the limit on those held back.
  void free(std::byte* data, int64_t pressure = 0);
  void record_use(std::byte* data, const Stream& stream);

  /// Returns to the cache the blocks that no stream still uses. With `wait`, it waits for all of them.
  void reclaim(bool wait);
  /// While it is paused, it neither reclaims nor frees a segment. Pausing waits for a thread that does.
  void pause(bool paused);
  CachingAllocator& cache() { return cache_; }

 private:
  struct Retired {
    std::byte* data;
    int64_t pressure;
    std::vector<Stream> streams;
    /// The first reclaim() records an event on each of the streams.
    std::vector<Event> events{};
  };

  CachingAllocator cache_;
  std::mutex mutex_;
  std::unordered_map<std::byte*, std::vector<Stream>> uses_;
  std::deque<Retired> retired_;
  int64_t pressure_ = 0;
  bool is_paused_ = false;
};

StreamAwareAllocator& device_allocator(Device device);
/// Reclaims the blocks that no stream still uses, on each device and in pinned memory.
void reclaim_everywhere();

/// Whether the tensor came from empty_pinned().
bool is_pinned(const Tensor& tensor);

/// A recorded call of a step holds this throughout. A device has one stream for captures, and waiting for a
/// whole device meanwhile would break the capture.
std::recursive_timed_mutex& capture_mutex();

/// The stream on which this thread will launch the graph that it is recording, if any.
std::optional<Stream>& launch_stream();

/// Lasts from a recording's start to its launch, during which no thread may free a segment or touch the
/// captured streams.
class CaptureScope {
 public:
  explicit CaptureScope(const Stream& launcher);
  ~CaptureScope();
  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;
};

}  // namespace wick::cuda
