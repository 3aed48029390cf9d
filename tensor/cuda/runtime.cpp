#include "wick/tensor/cuda/runtime.h"

#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <cstdio>
#include <mutex>

#include "wick/tensor/backend.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cuda/collective_hooks.h"
#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/memory.h"
#include "wick/tensor/cuda/stream.h"
#include "wick/tensor/gpu.h"

namespace wick::cuda {
namespace {

/// The oldest cards that the build has code for, as 80 for sm_80.
constexpr int oldest_architecture = WICK_OLDEST_CUDA_ARCHITECTURE;

std::atomic<void (*)()> fault_check = nullptr;
/// The error is never destroyed, as static destructors may still wait for a GPU.
std::atomic<const std::exception_ptr*> spoiled_by = nullptr;

std::once_flag first_selection;
std::atomic<int> first_selected = 0;
thread_local bool has_selected = false;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

int attribute(cudaDeviceAttr which, int index) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, index), "cudaDeviceGetAttribute");
  return value;
}

std::string explain(cudaError_t status) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver was found";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver serves CUDA {}, and Wick was built for {}: update the driver, or build with that "
        "version if it is 12.4 or later",
        version_text(driver), version_text(CUDART_VERSION));
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice)
    return "the driver sees no GPU (is CUDA_VISIBLE_DEVICES set?)";
  return fmt::format("the driver says: {}", cudaGetErrorString(status));
}

/// What the driver offers, asked once.
struct Machine {
  Machine() {
    int count = 0;  // Without a driver, the call leaves it unwritten.
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
      problem = explain(status);
      cudaGetLastError();
      return;
    }
    for (int index = 0; index < count; ++index) {
      const int architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor, index) +
                               attribute(cudaDevAttrComputeCapabilityMinor, index);
      if (architecture < oldest_architecture) {
        problem = fmt::format(
            "GPU {} is sm_{}, and Wick was built for sm_{} and later (see WICK_CUDA_ARCHITECTURES)", index,
            architecture, oldest_architecture);
        return;
      }
      multiprocessors.push_back(attribute(cudaDevAttrMultiProcessorCount, index));
    }
  }

  /// An entry for each usable GPU.
  std::vector<int> multiprocessors;
  std::string problem;
};

const Machine& machine() {
  static const auto* const found = new Machine;
  return *found;
}

cudaDeviceProp properties_of(Device device) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, device.index()), "cudaGetDeviceProperties");
  return card;
}

}  // namespace

int device_count() { return static_cast<int>(machine().multiprocessors.size()); }

std::string why_no_devices() { return machine().problem; }

int multiprocessors(Device device) { return machine().multiprocessors[device.index()]; }

std::string describe_card(Device device) {
  const cudaDeviceProp card = properties_of(device);
  return fmt::format("{}, sm_{}{}, {} GiB, CUDA {}", static_cast<const char*>(card.name), card.major,
                     card.minor, card.totalGlobalMem >> 30U, version_text(CUDART_VERSION));
}

int64_t total_memory(Device device) { return static_cast<int64_t>(properties_of(device).totalGlobalMem); }

bool has_bfloat16(Device device) { return properties_of(device).major >= 8; }

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or other code in the process would meet this error again.
  fail(what, "CUDA reports {}: {}", cudaGetErrorName(status), cudaGetErrorString(status));
}

void warn(cudaError_t status, std::string_view what) noexcept {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  std::fprintf(stderr, "wick: %.*s: %s\n", static_cast<int>(what.size()), what.data(),
               cudaGetErrorString(status));
}

void select(Device device) {
  if (!device.is_cuda()) fail("cuda", "got the device cpu, but a GPU is expected");
  require_available(device);
  check(cudaSetDevice(device.index()), "cudaSetDevice");
  if (!std::exchange(has_selected, true))
    std::call_once(first_selection, [&] { first_selected = device.index(); });
}

void borrow_context() noexcept {
  if (!has_selected) warn(cudaSetDevice(first_selected), "cudaSetDevice");
}

Queue::Queue(const char* name, Device device)
    : stream_(static_cast<cudaStream_t>(Stream::current(device).handle())) {
  select(device);
  if (capturing_graph() != 0) {
    // Such work would run now, ahead of the recorded work that it follows.
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(stream_, &status), name);
    if (status == cudaStreamCaptureStatusNone)
      refuse_in_capture("work on another GPU, or on a stream that has not waited for the step's own");
  }
  nvtxRangePushA(name);
}

Queue::~Queue() { nvtxRangePop(); }

int64_t& capturing_graph() {
  thread_local int64_t graph = 0;
  return graph;
}

void refuse_in_capture(std::string_view action) {
  if (capturing_graph() != 0)
    fail("capture", "the step tried to {}, but a graph cannot hold that: do it outside the step", action);
}

void set_fault_check(void (*check)()) { fault_check = check; }

void spoil_results(std::exception_ptr error) {
  static const auto* const first = new std::exception_ptr(std::move(error));
  spoiled_by = first;
}

void check_not_spoiled() {
  if (const std::exception_ptr* error = spoiled_by) std::rethrow_exception(*error);
}

void check_faults() {
  check_not_spoiled();
  if (const auto check = fault_check.load()) check();
}

void synchronize_device(Device device) {
  refuse_in_capture("wait for the device");
  const std::lock_guard between_captures(capture_mutex());
  select(device);
  poll_collectives(device);
  check(cudaDeviceSynchronize(), "synchronize");
  check_faults();
}

}  // namespace wick::cuda
