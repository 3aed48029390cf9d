// The runtime's calls that allocate, copy and set memory.
#include <algorithm>
#include <cstring>

#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/runtime/allocation.h"
#include "tests/cuda_emulator/runtime/capture.h"
#include "tests/cuda_emulator/runtime/queue.h"
#include "tests/cuda_emulator/state.h"

using namespace emulator;

namespace {

size_t free_bytes() {
  return std::max<int64_t>(state().settings.capacity - bytes_in_use(current_device()), 0);
}

void free_memory(void* data, bool pinned) {
  check_capture_modes("freeing memory");
  if (data == nullptr) return;
  const auto allocation = find_allocation(data);
  if (!allocation || allocation->freed || allocation->data.begin != data ||
      pinned != (allocation->owner == pinned_host)) {
    refuse(cudaErrorInvalidValue, "{} is not the start of live {} memory", data,
           pinned ? "pinned" : "device");
  }
  ++state().counters.host_synchronisations;
  log_event("wait");
  finish_device(pinned ? every_device : allocation->owner);
  check_no_fault();
  release(*allocation);
}

/// One end of a copy, checked against the bounds of its allocation.
struct End {
  End(const void* address, size_t bytes) : allocation(find_allocation(address)) {
    const char* begin = static_cast<const char*>(address);
    if (address == nullptr) refuse(cudaErrorInvalidValue, "a pointer is null");
    if (allocation && (allocation->freed || begin < allocation->data.begin || begin >= allocation->data.end ||
                       bytes > static_cast<size_t>(allocation->data.end - begin))) {
      refuse(cudaErrorInvalidValue, "no room for {} bytes at an address {}", bytes,
             allocation->locate(address));
    }
  }

  bool pageable() const { return !allocation; }
  bool on_device() const { return allocation && allocation->owner != pinned_host; }
  const char* place() const { return on_device() ? "device" : pageable() ? "pageable" : "pinned"; }

  std::shared_ptr<Allocation> allocation;
};

void check_direction(cudaMemcpyKind kind, const End& to, const End& from) {
  const cudaMemcpyKind actual = from.on_device()
                                    ? (to.on_device() ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost)
                                    : (to.on_device() ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost);
  if (kind != cudaMemcpyDefault && kind != actual) {
    refuse(cudaErrorInvalidMemcpyDirection, "the kind does not fit a copy from {} to {}",
           from.on_device() ? "device" : "host", to.on_device() ? "device" : "host");
  }
}

void count_copy(const End& to, const End& from, int64_t bytes) {
  Counters& counters = state().counters;
  if (to.on_device() && from.on_device()) {
    const bool same = to.allocation->owner == from.allocation->owner;
    (same ? counters.bytes_within_device : counters.bytes_between_devices) += bytes;
  } else if (to.on_device() || from.on_device()) {
    (to.on_device() ? counters.bytes_to_device : counters.bytes_to_host) += bytes;
  }
  if (to.pageable() || from.pageable()) ++counters.pageable_copies;
  log_event("copy", fmt::format("{} to {}", from.place(), to.place()), {bytes});
}

void copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t handle) {
  const auto stream = find_stream(handle);
  if (bytes == 0) return;
  const End to(target, bytes);
  const End from(source, bytes);
  check_direction(kind, to, from);
  const char* first = static_cast<const char*>(source);
  if (first < static_cast<char*>(target) + bytes && target < first + bytes) {
    refuse(cudaErrorInvalidValue, "the source and the destination overlap");
  }
  const bool synchronous = to.pageable() || (!to.on_device() && !from.on_device());
  if (synchronous || from.pageable()) check_not_capturing(*stream, "a copy that involves the host's thread");

  // The driver stages only so much at a time, so it waits for the stream to get to the copy.
  constexpr size_t most_staged_bytes = 1 << 20;
  if (from.pageable() && bytes > most_staged_bytes) finish(push_step(stream));

  Work work{.name = "a copy", .effort = static_cast<int64_t>(bytes), .type = cudaGraphNodeTypeMemcpy};
  for (const End* end : {&to, &from}) {
    if (!end->pageable()) work.memory.push_back(end->allocation);
  }
  if (from.pageable() && !synchronous && !state().settings.plan_only) {
    // The driver takes its own copy before it returns, so the caller may reuse the source at once.
    work.run = [=, staged = std::vector(first, first + bytes)] { std::memcpy(target, staged.data(), bytes); };
  } else {
    work.run = [=] { std::memcpy(target, source, bytes); };
  }
  // So that a program which reads its results does the same each time.
  if (state().settings.plan_only && from.on_device() && to.pageable()) std::memset(target, 0, bytes);
  count_copy(to, from, work.effort);
  submit(stream, std::move(work));
  if (synchronous) {
    ++state().counters.host_synchronisations;
    log_event("wait");
    finish(push_step(stream));
    check_no_fault();
  }
}

}  // namespace

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return runtime_call(__func__, [&] {
    *free = free_bytes();
    *total = state().settings.capacity;
  });
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  const auto body = [&] {
    check_capture_modes("allocating device memory");
    if (size > free_bytes())
      refuse(cudaErrorMemoryAllocation, "{} bytes wanted, {} free", size, free_bytes());
    *devPtr = size == 0 ? nullptr : allocate(current_device(), size);
    ++state().counters.device_allocations;
    log_event("allocation", "device", {static_cast<int64_t>(size)});
  };
  return runtime_call(__func__, body, cudaErrorMemoryAllocation);
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned int flags) {
  // With unified addressing all pinned memory is mapped and portable, whatever the flags.
  const auto body = [&] {
    if ((flags & ~unsigned{cudaHostAllocPortable | cudaHostAllocMapped}) != 0) {
      refuse(cudaErrorNotSupported, "flags {} are not emulated", flags);
    }
    check_capture_modes("allocating pinned memory");
    if (size > PTRDIFF_MAX) refuse(cudaErrorMemoryAllocation, "{} bytes wanted", size);
    *pHost = size == 0 ? nullptr : allocate(pinned_host, size);
    ++state().counters.pinned_allocations;
    log_event("allocation", "pinned", {static_cast<int64_t>(size)});
  };
  return runtime_call(__func__, body, cudaErrorMemoryAllocation);
}

cudaError_t cudaFree(void* devPtr) {
  return runtime_call(__func__, [&] { free_memory(devPtr, false); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return runtime_call(__func__, [&] { free_memory(ptr, true); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&] { copy(dst, src, count, kind, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice, size_t count,
                                cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    for (const auto& [address, device] : {std::pair<const void*, int>{dst, dstDevice}, {src, srcDevice}}) {
      check_device(device);
      const auto allocation = find_allocation(address);
      if (count > 0 && (!allocation || allocation->owner != device)) {
        refuse(cudaErrorInvalidValue, "{} is not on device {}", address, device);
      }
    }
    check_not_capturing(*find_stream(stream), "a peer copy");
    copy(dst, src, count, cudaMemcpyDeviceToDevice, stream);
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto queue = find_stream(stream);
    if (count == 0) return;
    const End to(devPtr, count);
    if (to.pageable() || (to.on_device() && to.allocation->owner != queue->device)) {
      refuse(cudaErrorInvalidValue, "{} is not memory of the stream's device, {}", devPtr, queue->device);
    }
    submit(queue, {.name = "a memset",
                   .memory = {to.allocation},
                   .effort = static_cast<int64_t>(count),
                   .run = [=] { std::memset(devPtr, value, count); },
                   .type = cudaGraphNodeTypeMemset});
  });
}
