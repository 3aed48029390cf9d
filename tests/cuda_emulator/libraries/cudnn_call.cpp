#include "tests/cuda_emulator/libraries/cudnn_call.h"

#include <cstdio>

#include "tests/cuda_emulator/runtime/capture.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
EMULATOR_WRAPS(cudnnCreate);
EMULATOR_WRAPS(cudnnDestroy);
EMULATOR_WRAPS(cudnnSetStream);
EMULATOR_WRAPS(cudnnGetLastErrorString);

namespace emulator {
namespace {

using CudnnHandles = Handles<cudnnHandle_t, CudnnHandle, CUDNN_STATUS_BAD_PARAM>;

/// Whether last_message() is a cuDNN call's, and has not been fetched.
thread_local bool message_waits = false;

cudnnStatus_t failed(const char* function, cudnnStatus_t status, const std::string& reason) {
  set_last_message(function, reason);
  message_waits = true;
  return status;
}

}  // namespace

std::shared_ptr<CudnnHandle> find_cudnn_handle(cudnnHandle_t handle) {
  return global<CudnnHandles>().at(handle);
}

LibraryCall start_cudnn_work(const char* function, cudnnHandle_t handle) {
  const auto found = find_cudnn_handle(handle);
  return {function, found->device, found->stream};
}

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char reason[1024] = "";
  __real_cudnnGetLastErrorString(reason, sizeof reason);
  refuse(status, "{}", static_cast<const char*>(reason));
}

Element element_of(cudnnDataType_t type) {
  if (type != CUDNN_DATA_FLOAT && type != CUDNN_DATA_BFLOAT16) {
    refuse(CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "data type {} is not emulated", static_cast<int>(type));
  }
  return type == CUDNN_DATA_FLOAT ? Element::float32 : Element::bfloat16;
}

cudnnStatus_t cudnn_call(const char* function, const std::function<void()>& body) {
  std::unique_lock lock(state().mutex);
  if (const auto prelude = state().preludes.extract(function)) {
    lock.unlock();
    prelude.mapped()();
    lock.lock();
  }
  try {
    check_injected(function, CUDNN_STATUS_INTERNAL_ERROR);
    body();
    return CUDNN_STATUS_SUCCESS;
  } catch (const Refusal<cudnnStatus_t>& refusal) {
    return failed(function, refusal.status, refusal.reason);
  } catch (const Refusal<cudaError_t>& refusal) {
    const bool bad_parameter = refusal.status == cudaErrorInvalidValue;
    return failed(function, bad_parameter ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_EXECUTION_FAILED_CUDART,
                  refusal.reason);
  }
}

}  // namespace emulator

using namespace emulator;

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call("cudnnCreate", [&] {
    check_driver();
    check_capture_modes("creating a cuDNN handle, which allocates,");
    *handle = global<CudnnHandles>().add(std::make_shared<CudnnHandle>(CudnnHandle{current_device()}));
  });
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
  return cudnn_call("cudnnDestroy", [&] {
    check_capture_modes("destroying a cuDNN handle, which synchronises,");
    global<CudnnHandles>().remove(handle);
  });
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call("cudnnSetStream", [&] {
    const auto found = find_cudnn_handle(handle);
    if (stream != nullptr && find_stream(stream)->device != found->device) {
      refuse(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "the stream is not on the handle's device, {}",
             found->device);
    }
    found->stream = stream;
  });
}

void __wrap_cudnnGetLastErrorString(char* message, size_t size) {
  if (!std::exchange(message_waits, false)) return __real_cudnnGetLastErrorString(message, size);
  std::snprintf(message, size, "%s", last_message().c_str());
}
// NOLINTEND(bugprone-reserved-identifier)
