// What every piece of the CUDA back end needs from the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "wick/tensor/allocator.h"
#include "wick/tensor/cuda.h"

namespace wick::cuda {

/// Throws unless `status` is success. `what` names the op or the call.
void check(cudaError_t status, std::string_view what);
/// Prints the error for a destructor, which cannot throw, unless it only says that the process is ending.
void warn(cudaError_t status, std::string_view what) noexcept;

/// Makes `device` the runtime's current one on this thread. It is not switched back: that would make a
/// context on a GPU that the process may never use.
void select(Device device);
int multiprocessors(Device device);

/// The scope in which one op queues its work: on the right device, and inside an NVTX range for profilers.
class Queue {
 public:
  Queue(const char* name, Device device);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  cudaStream_t stream() const { return stream_; }

 private:
  cudaStream_t stream_;
};

/// The number of the graph that this thread is capturing, or 0.
int64_t& capturing_graph();
/// Throws if this thread is capturing a graph. `action` is a verb phrase.
void refuse_in_capture(std::string_view action);

/// While one lives, this thread may make the calls that a capture forbids, such as allocating, as no part of
/// the captured work.
class RelaxedCapture {
 public:
  RelaxedCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "capture mode"); }
  ~RelaxedCapture() { warn(cudaThreadExchangeStreamCaptureMode(&mode_), "capture mode"); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// The stream on which graphs are recorded.
Stream capture_stream(Device device);

/// The pool of the work that this thread queues on `device` now.
Pool current_pool(Device device);
inline constexpr int streams_per_device = 68;
inline constexpr int pool_count = (streams_per_device + 1) * streams_per_device;
/// The current pool as a number from 0 to below pool_count.
inline int current_pool_number(Device device) {
  const Pool pool = current_pool(device);
  return static_cast<int>(pool.graph) * streams_per_device + pool.stream;
}

/// Names the function that throws whatever kernels have reported. It is called after the host has waited.
void set_fault_check(void (*check)());
void check_faults();

}  // namespace wick::cuda
