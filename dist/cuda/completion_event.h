// The end of a task on a stream.
#pragma once

#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/runtime.h"

namespace wick::dist {

/// Unlike a cuda::Event it keeps no time, which makes waiting cheaper, and a stream can wait for it.
class CompletionEvent {
 public:
  explicit CompletionEvent(const cuda::Stream& stream) {
    cuda::select(stream.device());
    cudaEvent_t event = nullptr;
    cuda::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    event_.reset(event, [](cudaEvent_t owned) {
      cuda::borrow_context();
      cuda::warn(cudaEventDestroy(owned), "cudaEventDestroy");
    });
    cuda::check(cudaEventRecord(event, static_cast<cudaStream_t>(stream.handle())), "cudaEventRecord");
  }

  void block(const cuda::Stream& stream) const {
    cuda::select(stream.device());
    cuda::check(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream.handle()), event_.get()),
                "cudaStreamWaitEvent");
  }

  bool has_happened() const {
    cuda::borrow_context();
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    cuda::check(status, "cudaEventQuery");
    return true;
  }

 private:
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace wick::dist
