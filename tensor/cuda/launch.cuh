// Launching kernels, and finding a thread's share of the work. Indices are 64-bit throughout.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "wick/tensor/cuda/runtime.h"
#include "wick/tensor/element_types.h"

namespace wick::cuda {

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;
/// As many blocks as one multiprocessor can hold.
inline constexpr int resident_blocks = 8;

/// Queues `kernel` on the current stream, with block_threads in each block. An empty grid queues nothing.
template <class... Parameters, class... Arguments>
void launch_grid(const char* name, Device device, dim3 grid, void (*kernel)(Parameters...),
                 const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  const Queue queue(name, device);
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(block_threads);
  config.stream = queue.stream();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/// Queues a kernel that loops over `threads` items with for_each_item(). The grid is a few waves of blocks,
/// which evens out the load.
template <class... Parameters, class... Arguments>
void launch(const char* name, Device device, int64_t threads, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  const int64_t most_blocks = int64_t{4} * resident_blocks * multiprocessors(device);
  launch_grid(name, device,
              dim3(static_cast<unsigned>(std::min(ceil_div(threads, block_threads), most_blocks))), kernel,
              arguments...);
}

/// Calls `body(item)` for this thread's share of `count` items. Each item gets `group` neighbouring threads.
template <int group = 1, class Body>
__device__ __forceinline__ void for_each_item(int64_t count, const Body& body) {
  constexpr int64_t per_block = block_threads / group;
  for (int64_t item = blockIdx.x * per_block + threadIdx.x / group; item < count;
       item += gridDim.x * per_block)
    body(item);
}

/// Calls `body.operator()<T>()` with the type of a floating `dtype`. A GPU has no float64.
template <class Body>
void visit_real(DType dtype, const Body& body) {
  if (dtype == DType::bfloat16) return body.template operator()<BFloat16>();
  body.template operator()<float>();
}

/// The same for any `dtype`.
template <class Body>
void visit_any(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::boolean: return body.template operator()<bool>();
    case DType::uint8: return body.template operator()<uint8_t>();
    case DType::int64: return body.template operator()<int64_t>();
    default: return visit_real(dtype, body);
  }
}

}  // namespace wick::cuda
