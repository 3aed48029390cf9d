// What the calls into cuDNN and cuBLASLt share.
#pragma once

#include <deque>
#include <mutex>

#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/element_types.h"

namespace wick::cuda {

/// One T for each device, made on first use and held under a lock: handles and plans are not thread-safe.
/// None is ever destroyed, since the driver may be gone by then. A library may allocate or load code at the
/// first use of a handle or a plan, even if that comes during a capture.
template <class T>
class PerDevice {
 public:
  PerDevice(const char* name, Device device) : queue_(name, device), lock_(slot(device).mutex) {
    std::unique_ptr<T>& value = slot(device).value;
    if (!value) value = std::make_unique<T>();
    value_ = value.get();
  }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }
  cudaStream_t stream() const { return queue_.stream(); }

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<T> value;
  };

  static Slot& slot(Device device) {
    static auto* const slots = new std::deque<Slot>(device_count());
    return (*slots)[device.index()];
  }

  Queue queue_;
  RelaxedCapture relaxed_;
  std::lock_guard<std::mutex> lock_;
  T* value_;
};

/// The largest power of two, up to `most`, that divides the tensor's address.
inline int64_t alignment_of(const Tensor& tensor, int64_t most) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(borrow_address(tensor)) | static_cast<uintptr_t>(most);
  return static_cast<int64_t>(bits & -bits);
}

}  // namespace wick::cuda
