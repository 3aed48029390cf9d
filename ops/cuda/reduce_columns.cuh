// Reducing each channel of a dense [rows, C] array in one launch. Each block leaves a partial result, and the
// last one to do so merges them all in a fixed order. So no block waits, and results repeat.
#pragma once

#include "wick/ops/cuda/columns.cuh"
#include "wick/tensor/layout.h"

namespace wick::cuda {

/// A GradOut as kernels take it.
struct Sink {
  explicit Sink(const GradOut& out) : data(elements<float>(out.tensor)), accumulate(out.accumulate) {}

  __device__ void put(int64_t c, float value) const {
    if (data != nullptr) data[c] = accumulate ? data[c] + value : value;
  }

  float* data;
  bool accumulate;
};

/// Sets of blocks that can count themselves in one launch.
inline constexpr int most_counters = 256;

/// A row for each memory pool, since the launches of one pool run in turn. Each launch leaves its row zero.
static __device__ unsigned finished_blocks[pool_count][most_counters];

/// Whether this is the last of `blocks` to get here. If so, it sees all that the others have written.
__device__ __forceinline__ bool is_last_of(unsigned blocks, int pool, unsigned counter) {
  __shared__ unsigned arrived_before;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    arrived_before = blocks == 1 ? 0 : atomicInc(&finished_blocks[pool][counter], blocks - 1);
    __threadfence();
  }
  __syncthreads();
  return arrived_before == blocks - 1;
}

/// Merges the `lines` of `states`, which each thread has just written to, into the first. Thread i can then
/// read element i.
template <class Reducer>
__device__ __forceinline__ void merge_lines(const Reducer& reducer, typename Reducer::State* states,
                                            int lines, int width) {
  __syncthreads();
  while (lines > 1) {
    const int kept = (lines + 1) / 2;
    for (int i = static_cast<int>(threadIdx.x); i < (lines - kept) * width; i += block_threads)
      states[i] = reducer.merge(states[i], states[i + kept * width]);
    lines = kept;
    if (lines > 1) __syncthreads();
  }
}

/// `partials` is [arrays, rows, channels].
template <class Reducer>
__global__ void __launch_bounds__(block_threads, column_blocks)
    reduce_columns_kernel(Columns columns, Reducer reducer, int pool, typename Reducer::State* partials) {
  using State = typename Reducer::State;
  __shared__ State shared[block_threads * octet];
  State states[octet];
  reducer.accumulate(columns, states);
#pragma unroll
  for (int lane = 0; lane < octet; ++lane) shared[threadIdx.x * octet + lane] = states[lane];
  const int width = columns.across * octet;
  merge_lines(reducer, shared, columns.down, width);

  const int thread = static_cast<int>(threadIdx.x);
  const int64_t channels = columns.channels;
  const int64_t stretch = columns.period * octet;
  const int64_t own_start = static_cast<int64_t>(blockIdx.x) * width;
  partials += static_cast<int64_t>(blockIdx.z) * gridDim.y * stretch;
  if (thread < width && own_start + thread < stretch)
    partials[blockIdx.y * stretch + own_start + thread] = shared[thread];

  // If a stretch holds each channel once, only the blocks with the same x share theirs.
  const bool by_x = stretch == channels;
  if (!is_last_of(by_x ? gridDim.y : gridDim.x * gridDim.y, pool,
                  by_x ? blockIdx.z * gridDim.x + blockIdx.x : blockIdx.z))
    return;
  const int64_t end = by_x && own_start + width < channels ? own_start + width : channels;
  const int64_t rows = gridDim.y * (stretch / channels);
  const int span = channels < width ? static_cast<int>(channels) : width;
  const int lines = static_cast<int>(rows < block_threads / span ? rows : block_threads / span);
  const int line = thread / span;
  // A second round comes only with a single line, where no thread reads another's state.
  for (int64_t start = by_x ? own_start : 0; start < end; start += span) {
    const int64_t channel = start + thread % span;
    State state = reducer.identity();
    if (line < lines && channel < end) {
#pragma unroll 8
      for (int64_t row = line; row < rows; row += lines)
        state = reducer.merge(state, partials[row * channels + channel]);
    }
    shared[thread] = state;
    merge_lines(reducer, shared, lines, span);
    if (line == 0 && channel < end) reducer.finish(blockIdx.z * channels + channel, shared[thread]);
  }
}

/// A Reducer has a plain `State`, `identity()`, `accumulate(columns, states)` for one thread, `merge(a, b)`
/// and `finish(result, state)`. There may be more than `most_counters` arrays only of up to 32 channels.
template <class Reducer>
void reduce_columns(const char* name, Device device, int64_t total, int64_t channels, const Reducer& reducer,
                    int64_t arrays = 1) {
  using State = typename Reducer::State;
  // Narrow blocks leave fewer partial results, and these still read whole cache lines.
  constexpr int narrow = 8;
  const Columns columns(total, channels, channels % (narrow * octet) == 0 ? narrow : warp_threads);
  dim3 grid = columns.grid(device, arrays);
  if (grid.x * arrays > most_counters) grid.y = 1;
  const Tensor partials =
      allocate({arrays, grid.y, columns.period * octet, sizeof(State)}, DType::uint8, device);
  launch_grid(name, device, grid, reduce_columns_kernel<Reducer>, columns, reducer,
              current_pool_number(device), elements<State>(partials));
}

}  // namespace wick::cuda
