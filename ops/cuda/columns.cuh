// Per-channel work on a dense [rows, C] array. A thread takes eight neighbouring elements at a time, and
// steps through the array so that they are always of the same eight channels. It thus keeps their parameters
// or sums in registers, and its accesses are wide and coalesced for any C, down to 1.
#pragma once

#include <numeric>

#include "wick/ops/cuda/group.cuh"
#include "wick/tensor/cuda/pack.cuh"
#include "wick/tensor/layout.h"

namespace wick::cuda {

/// Elements that a thread takes at once. One byte of a ReLU's mask covers them.
inline constexpr int octet = 8;
/// A grid's blocks on each multiprocessor. They run in one wave only if a thread takes at most 64 registers.
inline constexpr int column_blocks = resident_blocks / 2;

/// The array is cut into stretches of `period` octets, after which the channels repeat. Blocks lie along a
/// stretch in x and share the stretches in y; z counts separate arrays of `total` elements.
struct Columns {
  Columns(int64_t total, int64_t channels)
      : total(total),
        channels(channels),
        period(channels / std::gcd(channels, int64_t{octet})),
        across(static_cast<int>(std::min<int64_t>(period, warp_threads))),
        down(block_threads / across) {}

  /// Enough blocks to fill the card, as long as each thread has a few octets to repay its set-up.
  dim3 grid(Device device, int64_t arrays = 1) const {
    constexpr int64_t octets_worth_a_thread = 4;
    const int64_t x = ceil_div(period, across);
    const int64_t wanted = ceil_div(int64_t{column_blocks} * multiprocessors(device), x * arrays);
    const int64_t y = std::min(wanted, ceil_div(total, period * octet * down * octets_worth_a_thread));
    return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(arrays)};
  }

  __device__ int64_t place() const {
    return static_cast<int64_t>(blockIdx.x) * across + threadIdx.x % across;
  }

  /// Calls `body(lane, channel)` for each of this thread's eight channels.
  template <class Body>
  __device__ __forceinline__ void for_each_channel(const Body& body) const {
    int64_t channel = place() * octet % channels;
#pragma unroll
    for (int lane = 0; lane < octet; ++lane) {
      body(lane, channel);
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  }

  /// Calls `body(first element)` for each of this thread's octets. The last one may reach past `total`.
  template <class Body>
  __device__ __forceinline__ void for_each_octet(const Body& body) const {
    const int64_t line = threadIdx.x / across;
    if (line >= down || place() >= period) return;
    const int64_t step = period * octet * down * gridDim.y;
    for (int64_t first = ((static_cast<int64_t>(blockIdx.y) * down + line) * period + place()) * octet;
         first < total; first += step)
      body(first);
  }

  int64_t total;
  int64_t channels;
  int64_t period;
  /// A block's threads along a stretch, and the stretches that it covers at once.
  int across;
  int down;
};

template <class Reducer>
__global__ void __launch_bounds__(block_threads)
    partial_columns_kernel(Columns columns, Reducer reducer, typename Reducer::State* partials) {
  using State = typename Reducer::State;
  __shared__ State shared[block_threads * octet];
  State states[octet];
  reducer.accumulate(columns, states);
#pragma unroll
  for (int lane = 0; lane < octet; ++lane) shared[threadIdx.x * octet + lane] = states[lane];
  __syncthreads();

  const int64_t width = static_cast<int64_t>(columns.across) * octet;
  const int64_t element = blockIdx.x * width + threadIdx.x;
  if (threadIdx.x >= width || element >= columns.period * octet) return;
  State state = shared[threadIdx.x];
  for (int line = 1; line < columns.down; ++line)
    state = reducer.merge(state, shared[line * width + threadIdx.x]);
  partials[(static_cast<int64_t>(blockIdx.z) * gridDim.y + blockIdx.y) * columns.period * octet + element] =
      state;
}

/// A warp for each result merges its column of `partials`, which is [arrays, rows, channels].
template <class Reducer>
__global__ void finish_columns_kernel(Reducer reducer, const typename Reducer::State* partials,
                                      int64_t arrays, int64_t rows, int64_t channels) {
  using State = typename Reducer::State;
  for_each_item<warp_threads>(arrays * channels, [&](int64_t result) {
    const State* column = partials + result / channels * rows * channels + result % channels;
    State state = reducer.identity();
    for_each_in_row<warp_threads>(rows,
                                  [&](int64_t row) { state = reducer.merge(state, column[row * channels]); });
    state = merge_across<warp_threads>(state, [&](State a, State b) { return reducer.merge(a, b); });
    if (threadIdx.x % warp_threads == 0) reducer.finish(result, state);
  });
}

/// Reduces each channel in two launches, without atomics, so that results repeat. A Reducer has a plain
/// `State`, `identity()`, `accumulate(columns, states)` for one thread, `merge(a, b)` and `finish(result,
/// state)`.
template <class Reducer>
void reduce_columns(const char* name, Device device, const Columns& columns, const Reducer& reducer,
                    int64_t arrays = 1) {
  using State = typename Reducer::State;
  const dim3 grid = columns.grid(device, arrays);
  const int64_t rows = grid.y * (columns.period * octet / columns.channels);
  const Tensor partials = allocate({arrays, rows, columns.channels, sizeof(State)}, DType::uint8, device);
  launch_grid(name, device, grid, partial_columns_kernel<Reducer>, columns, reducer,
              elements<State>(partials));
  launch(name, device, arrays * columns.channels * warp_threads, finish_columns_kernel<Reducer>, reducer,
         elements<State>(partials), arrays, rows, columns.channels);
}

}  // namespace wick::cuda
