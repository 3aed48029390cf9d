// Checks a kernel launch, freezes its arguments and queues it.
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "tests/cuda_emulator/device_code.h"
#include "tests/cuda_emulator/kernels/grid.h"
#include "tests/cuda_emulator/kernels/symbols.h"
#include "tests/cuda_emulator/log.h"
#include "tests/cuda_emulator/runtime/queue.h"
#include "tests/cuda_emulator/state.h"

namespace emulator {
namespace {

/// Since CUDA 12.1, on sm_70 and later.
constexpr size_t max_argument_bytes = 32764;

void check_limits(const cudaLaunchConfig_t& config) {
  const auto within = [](dim3 size, dim3 limit) {
    return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= limit.x && size.y <= limit.y &&
           size.z <= limit.z;
  };
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (!within(grid, {INT32_MAX, 65535, 65535})) {
    refuse(cudaErrorInvalidConfiguration, "a grid of ({}, {}, {}) blocks is empty or beyond the limits",
           grid.x, grid.y, grid.z);
  }
  if (!within(block, {1024, 1024, 64}) || block.x * block.y * block.z > 1024) {
    refuse(cudaErrorInvalidConfiguration, "a block of ({}, {}, {}) threads is empty or beyond the limits",
           block.x, block.y, block.z);
  }
  if (config.dynamicSmemBytes != 0 || config.numAttrs != 0) {
    refuse(cudaErrorNotSupported, "dynamic shared memory and launch attributes are not emulated");
  }
}

/// A launch's arguments, laid out as in the device's parameter space.
class FrozenArguments {
 public:
  explicit FrozenArguments(std::span<const KernelArgument> arguments) {
    size_t size = 0;
    for (const KernelArgument& argument : arguments) {
      if (argument.alignment > alignof(Chunk)) refuse(cudaErrorNotSupported, "an argument is over-aligned");
      offsets_.push_back((size + argument.alignment - 1) / argument.alignment * argument.alignment);
      size = offsets_.back() + argument.size;
    }
    if (size > max_argument_bytes) {
      refuse(cudaErrorInvalidValue, "{} bytes of arguments are beyond the limit of {}", size,
             max_argument_bytes);
    }
    chunks_.resize((size + sizeof(Chunk) - 1) / sizeof(Chunk));
    const std::vector<void*> places = addresses();
    for (size_t i = 0; i < arguments.size(); ++i)
      std::memcpy(places[i], arguments[i].data, arguments[i].size);
  }

  std::vector<void*> addresses() {
    std::vector<void*> places;
    places.reserve(offsets_.size());
    for (const size_t offset : offsets_) places.push_back(reinterpret_cast<char*>(chunks_.data()) + offset);
    return places;
  }

  /// Calls `visit` with every word that lies where Linux puts stacks, heaps and mappings. Sizes, indices and
  /// ordinary reals lie elsewhere.
  template <class Visit>
  void for_each_pointer(const Visit& visit) const {
    for (const Chunk& chunk : chunks_) {
      for (char* word : chunk.words) {
        const uintptr_t top = reinterpret_cast<uintptr_t>(word) >> 45U;
        if (top >= 1 && top < 8) visit(word);
      }
    }
  }

 private:
  struct alignas(64) Chunk {
    char* words[8];
  };

  std::vector<Chunk> chunks_;
  std::vector<size_t> offsets_;
};

bool is_resident(char* address) {
  unsigned char flags = 0;
  char* page = address - reinterpret_cast<uintptr_t>(address) % getpagesize();
  return mincore(page, 1, &flags) == 0 && (flags & 1U) != 0;
}

/// The allocations that the arguments point into. A pointer to memory that the device cannot reach is a
/// fault.
Allocations memory_of(const FrozenArguments& arguments, const std::string& kernel) {
  Allocations memory;
  arguments.for_each_pointer([&](char* pointer) {
    const auto allocation = find_allocation(pointer);
    if (!allocation) {
      if (is_resident(pointer)) {
        raise_fault(cudaErrorIllegalAddress, fmt::format("{} got a pointer to pageable host memory", kernel));
      }
    } else if (allocation->freed ||
               (allocation->owner != pinned_host && allocation->owner != current_device())) {
      raise_fault(cudaErrorIllegalAddress, fmt::format("{} on device {} got a pointer {}", kernel,
                                                       current_device(), allocation->locate(pointer)));
    } else {
      memory.push_back(allocation);
    }
  });
  check_no_fault();
  return memory;
}

}  // namespace

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, AnyKernel kernel, KernelCaller caller,
                          const KernelArgument* arguments, size_t count) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    check_limits(config);
    const auto stream = find_launch_stream(config.stream);
    FrozenArguments frozen({arguments, count});
    const Kernel launched{kernel, caller, config.gridDim, config.blockDim, current_device()};
    const auto volume = [](dim3 size) { return uint64_t{size.x} * size.y * size.z; };

    Work work{function_name(kernel)};
    work.memory = memory_of(frozen, work.name);
    work.effort = static_cast<int64_t>(volume(launched.grid) * volume(launched.block));
    work.run = [launched, frozen = std::move(frozen)]() mutable {
      run_grid(launched, frozen.addresses().data());
    };
    std::vector<int64_t> sizes;
    for (const auto& allocation : work.memory) sizes.push_back(static_cast<int64_t>(allocation->data.size()));
    log_event("kernel", work.name, sizes);
    submit(stream, std::move(work));
    ++state().counters.kernel_launches;
  });
}

/// What -fsanitize=alignment passes to its handler.
struct FailedAccess {
  const char* file;
  uint32_t line;
  uint32_t column;
  const void* type;
  uint8_t log2_alignment;
};

// Emulated files are built with -fsanitize=alignment, and the linker sends their reports here.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __wrap___ubsan_handle_type_mismatch_v1(const FailedAccess* access, const void* address) {
  std::string reason = address == nullptr
                           ? fmt::format("null pointer at {}:{}", access->file, access->line)
                           : fmt::format("misaligned access at {}:{}: {} is not a multiple of {}",
                                         access->file, access->line, address, 1U << access->log2_alignment);
  if (running_kernel_device() == no_kernel) abort_with(reason);
  stop_kernel(address == nullptr ? cudaErrorIllegalAddress : cudaErrorMisalignedAddress, std::move(reason));
}

}  // namespace emulator
