// GPU settings, streams, events and pinned memory. In a build without CUDA, device_count() is 0 and whatever
// needs a GPU throws.
#pragma once

#include <memory>

#include "wick/tensor/tensor.h"

namespace wick::cuda {

/// The number of usable GPUs, which is 0 without a driver.
int device_count();

/// These settings hold for the whole process. Change them only while no other thread runs ops.
struct Settings {
  /// Let float32 convolutions round their operands to TF32, on tensor cores. The defaults are PyTorch's.
  bool conv_tf32 = true;
  bool matmul_tf32 = false;
  /// Use only algorithms that give the same bits in every run, and choose them without timing.
  bool deterministic = false;
  /// Run batch norm, pooling and softmax on cuDNN wherever it can, in place of Wick's own kernels.
  bool prefer_cudnn = false;
};
Settings& settings();

/// A queue of work on one GPU. Ops go to the calling thread's current stream of their device.
class Stream {
 public:
  /// One of 32 side streams, which are handed out in turn.
  explicit Stream(Device device);
  static Stream current(Device device);

  Device device() const { return device_; }
  /// Work queued here from now on waits for what `other` holds now. The host does not wait.
  void wait_stream(const Stream& other) const;
  void synchronize() const;
  /// Call it for a tensor that this stream uses but was made on another: when the tensor is freed, its memory
  /// is not reused before this stream has caught up.
  void record_use(const Tensor& tensor) const;
  /// The cudaStream_t, for kernels of your own.
  void* handle() const;
  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct StreamTable;
  Stream(Device device, int number) : device_(device), number_(number) {}

  Device device_;
  int number_;
};

/// Makes a stream current on this thread while it lives.
class StreamGuard {
 public:
  [[nodiscard]] explicit StreamGuard(const Stream& stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;

 private:
  Stream previous_;
};

/// The point that a stream's queue had reached when the event was made.
class Event {
 public:
  explicit Event(const Stream& stream);

  /// Whether the device has got there.
  bool query() const;
  void synchronize() const;
  /// The device's milliseconds from this event to a later one, for which it waits.
  double elapsed_time(const Event& end) const;

 private:
  friend class Stream;
  std::shared_ptr<void> handle_;
};

/// A row-major CPU tensor in page-locked memory, which a GPU can copy while the host goes on.
Tensor empty_pinned(const Shape& shape, DType dtype = DType::float32);

/// Queues a copy between a GPU tensor and a pinned one, of one shape and type and dense in one order. Leave
/// the pinned one alone until the stream has got that far; dropping it is safe.
void copy_async(const Tensor& target, const Tensor& source);

}  // namespace wick::cuda
