#include "wick/tensor/cuda/memory.h"

#include <algorithm>
#include <chrono>

#include "wick/tensor/check.h"
#include "wick/tensor/cuda/context.h"
#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/cuda/stream.h"
#include "wick/tensor/gpu.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"

namespace wick {
namespace cuda {
namespace {

/// A host that runs far ahead of the device waits once this many blocks, or this many pinned bytes, are held
/// back. Otherwise it would take ever more memory.
constexpr size_t most_retired = 1024;
constexpr int64_t most_pressure = int64_t{1} << 30;

/// A thread that is out of memory waits at most this long for a recording, which may be waiting for it.
constexpr std::chrono::seconds longest_recording(10);

/// Waits for these devices' collectives. It returns false if the job has failed, when freeing could hang.
bool outwait_collectives(int first_device, int end_device) {
  try {
    for (int index = first_device; index < end_device; ++index) poll_collectives(Device::cuda(index));
    return true;
  } catch (const Error&) {
    return false;
  }
}

template <class Allocate>
std::byte* acquire_with(std::string_view call, const Allocate& allocate) {
  const RelaxedCapture relaxed;
  void* data = nullptr;
  const cudaError_t status = allocate(&data);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, call);
  return static_cast<std::byte*>(data);
}

class DeviceMemory final : public MemorySource {
 public:
  explicit DeviceMemory(Device device) : device_(device) {}

  std::byte* acquire(int64_t bytes) override {
    select(device_);
    return acquire_with("cudaMalloc", [&](void** data) { return cudaMalloc(data, bytes); });
  }

  void release(std::byte* segment) override {
    if (!outwait_collectives(device_.index(), device_.index() + 1)) return;
    // The last work on the segment may still be queued.
    warn(cudaSetDevice(device_.index()), "cudaSetDevice");
    warn(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    warn(cudaFree(segment), "cudaFree");
  }

 private:
  Device device_;
};

struct PinnedMemory final : MemorySource {
  std::byte* acquire(int64_t bytes) override {
    borrow_context();
    return acquire_with("cudaHostAlloc",
                        [&](void** data) { return cudaHostAlloc(data, bytes, cudaHostAllocPortable); });
  }

  void release(std::byte* segment) override {
    if (!outwait_collectives(0, device_count())) return;
    borrow_context();
    warn(cudaFreeHost(segment), "cudaFreeHost");
  }
};

/// Each device's allocator, and then the pinned one. They are never destroyed, as tensors may be static.
std::deque<StreamAwareAllocator>& allocators() {
  static auto* const all = [] {
    auto* list = new std::deque<StreamAwareAllocator>;
    for (int index = 0; index < device_count(); ++index) {
      list->emplace_back(to_string(Device::cuda(index)), std::make_unique<DeviceMemory>(Device::cuda(index)));
    }
    list->emplace_back("pinned memory", std::make_unique<PinnedMemory>());
    return list;
  }();
  return *all;
}

StreamAwareAllocator& pinned_allocator() { return allocators().back(); }

/// The deleter of pinned tensors, by which they are also recognised.
struct FreePinned {
  void operator()(void* data) const { pinned_allocator().free(static_cast<std::byte*>(data), bytes); }
  int64_t bytes;
};

struct CudaMemory final : MemoryKernels {
  std::byte* allocate(Device device, int64_t bytes) const override {
    std::byte* data = device_allocator(device).allocate(bytes, current_pool(device));
    // Reclaiming may have visited another GPU's streams, and the caller may be about to launch.
    select(device);
    return data;
  }

  void free(Device device, std::byte* data) const override { device_allocator(device).free(data); }

  CachingAllocator& cache(Device device) const override {
    device_allocator(device).reclaim(false);
    return device_allocator(device).cache();
  }
};

}  // namespace

std::byte* StreamAwareAllocator::allocate(int64_t bytes, Pool pool) {
  reclaim(false);
  try {
    return cache_.allocate(bytes, pool);
  } catch (const Error&) {
    // Nothing can be reclaimed or freed during a recording, whether this thread's or another's.
    std::byte* data = nullptr;
    between_graphs([&] {
      const std::unique_lock between_captures(capture_mutex(), longest_recording);
      reclaim(true);
      data = cache_.allocate(bytes, pool);
    });
    return data;
  }
}

void StreamAwareAllocator::free(std::byte* data, int64_t pressure) {
  const std::lock_guard lock(mutex_);
  auto used = uses_.extract(data);
  if (used.empty()) return cache_.free(data);
  retired_.push_back({data, pressure, std::move(used.mapped())});
  pressure_ += pressure;
}

void StreamAwareAllocator::record_use(std::byte* data, const Stream& stream) {
  if (data == nullptr) return;
  const std::lock_guard lock(mutex_);
  std::vector<Stream>& streams = uses_[data];
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
}

void StreamAwareAllocator::reclaim(bool wait) {
  const std::lock_guard lock(mutex_);
  if (is_paused_) return;
  for (auto block = retired_.rbegin(); block != retired_.rend() && block->events.empty(); ++block) {
    block->events = std::vector<Event>(block->streams.begin(), block->streams.end());
  }
  while (!retired_.empty()) {
    const Retired& oldest = retired_.front();
    if (wait || retired_.size() > most_retired || pressure_ > most_pressure)
      std::ranges::for_each(oldest.events, &Event::synchronize);
    if (!std::ranges::all_of(oldest.events, &Event::query)) break;
    cache_.free(oldest.data);
    pressure_ -= oldest.pressure;
    retired_.pop_front();
  }
}

void StreamAwareAllocator::pause(bool paused) {
  const std::lock_guard lock(mutex_);
  is_paused_ = paused;
  cache_.pause_releases(paused);
}

StreamAwareAllocator& device_allocator(Device device) { return allocators()[device.index()]; }

void reclaim_everywhere() {
  for (StreamAwareAllocator& allocator : allocators()) allocator.reclaim(false);
}

Tensor empty_pinned(const Shape& shape, DType dtype) {
  if (device_count() == 0) fail("cuda", "a GPU is needed, but {}", why_no_devices());
  const int64_t bytes = checked_bytes(shape, dtype);
  std::byte* data = pinned_allocator().allocate(bytes, {});
  return from_blob(data, shape, {.dtype = dtype, .deleter = FreePinned{bytes}});
}

bool is_pinned(const Tensor& tensor) { return impl(tensor).storage->deleter.target<FreePinned>() != nullptr; }

void Stream::record_use(const Tensor& tensor) const {
  const Storage& storage = *impl(tensor).storage;
  // Recorded work runs within the graph's launch, whatever stream it was recorded on.
  const Stream user = launch_stream().value_or(*this);
  if (is_pinned(tensor)) return pinned_allocator().record_use(storage.data, user);
  if (storage.device.is_cuda() && !storage.is_external)
    device_allocator(storage.device).record_use(storage.data, user);
}

std::recursive_timed_mutex& capture_mutex() {
  static std::recursive_timed_mutex mutex;
  return mutex;
}

std::optional<Stream>& launch_stream() {
  thread_local std::optional<Stream> stream;
  return stream;
}

CaptureScope::CaptureScope(const Stream& launcher) {
  launch_stream() = launcher;
  for (StreamAwareAllocator& allocator : allocators()) allocator.pause(true);
}

CaptureScope::~CaptureScope() {
  for (StreamAwareAllocator& allocator : allocators()) allocator.pause(false);
  launch_stream().reset();
}

}  // namespace cuda

const MemoryKernels& MemoryKernels::cuda() { return instance<cuda::CudaMemory>; }

}  // namespace wick
