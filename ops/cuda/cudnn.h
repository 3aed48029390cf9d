// cuDNN's handle, its errors and the descriptors of its graph API.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <thread>

#include "wick/ops/cuda/cudnn_functions.h"
#include "wick/ops/cuda/library.h"

namespace wick::cuda {

/// cuDNN's account of this thread's last failure.
std::string explain(cudnnStatus_t status);
void check(cudnnStatus_t status, std::string_view op);

cudnnDataType_t cudnn_type(DType dtype);

/// The scope of an op on cuDNN: it holds this thread's handle for the device, set to the current stream.
class Cudnn {
 public:
  Cudnn(const char* name, Device device);
  /// Not inline, since a program that links the shared library has no CUDA runtime to call.
  ~Cudnn();
  Cudnn(const Cudnn&) = delete;
  Cudnn& operator=(const Cudnn&) = delete;

  cudnnHandle_t handle() const { return handle_; }

 private:
  /// A handle has streams of its own, which one thread's capture must not share with another's work.
  using Handles = std::map<std::thread::id, cudnnHandle_t>;
  PerDevice<Handles> handles_;
  cudnnHandle_t handle_ = nullptr;
};

/// A shared handle to a backend descriptor. It keeps alive the descriptors that were set in it.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->raw; }

  template <class T>
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        std::span<const T> values) {
    check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()), "cuDNN");
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set_array(name, type, std::span(&value, 1));
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& values);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part);
  /// For a descriptor that cuDNN fills from `source`.
  void depend_on(const Descriptor& source) { state_->parts.push_back(source); }

  /// Reads up to `values.size()` elements, and returns how many there are.
  template <class T>
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               std::span<T> values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()), "cuDNN");
    return count;
  }

  cudnnStatus_t try_finalize() { return cudnnBackendFinalize(get()); }
  Descriptor& finalize();

 private:
  struct State {
    ~State();
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<Descriptor> parts;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace wick::cuda
