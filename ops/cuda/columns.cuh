// Per-channel work on a dense [rows, C] array. A thread takes eight neighbouring elements at a time, and
// steps through the array so that they are always of the same eight channels. It thus keeps their parameters
// or sums in registers, and its accesses are wide and coalesced for any C, down to 1.
#pragma once

#include <numeric>

#include "wick/tensor/cuda/pack.cuh"

namespace wick::cuda {

/// Elements that a thread takes at once. One byte of a ReLU's mask covers them.
inline constexpr int octet = 8;
/// A grid's blocks on each multiprocessor. So few leave a thread the registers to keep several loads in
/// flight.
inline constexpr int column_blocks = 2;

/// The octets of each of its `operands` that a thread loads before it uses one. Memory stays busy only while
/// a multiprocessor waits for tens of KiB, and this makes it 64.
template <class T, int operands>
inline constexpr int octets_in_flight =
    std::clamp(128 / (operands * octet * static_cast<int>(sizeof(T))), 1, 8);

/// What a thread reads. A null array gives zeros.
template <class T>
struct Operands {
  const T* first;
  const T* second = nullptr;
  /// A ReLU's, through which `first` is taken back. Element 8 i + j is bit j of byte i.
  const uint8_t* mask = nullptr;
  /// The elements to skip after each stretch of an array that is a slice of channels.
  int64_t first_gap = 0;
  int64_t second_gap = 0;
};

template <class C>
__device__ __forceinline__ void apply_mask(unsigned bits, C (&values)[octet]) {
#pragma unroll
  for (int lane = 0; lane < octet; ++lane) values[lane] = (bits >> lane & 1U) != 0 ? values[lane] : C();
}

/// The array is cut into stretches of `period` octets, after which the channels repeat. Blocks lie along a
/// stretch in x and share the stretches in y; z counts separate arrays of `total` elements.
struct Columns {
  Columns(int64_t total, int64_t channels, int most_across = warp_threads)
      : total(total),
        channels(channels),
        period(channels / std::gcd(channels, int64_t{octet})),
        across(static_cast<int>(std::min<int64_t>(period, most_across))),
        down(block_threads / across) {}

  /// One wave of blocks that fills the card, as long as each thread has a few octets to repay its set-up.
  dim3 grid(Device device, int64_t arrays = 1) const {
    constexpr int64_t octets_worth_a_thread = 4;
    const int64_t x = ceil_div(period, across);
    const int64_t fit = std::max<int64_t>(int64_t{column_blocks} * multiprocessors(device) / (x * arrays), 1);
    const int64_t y = std::min(fit, ceil_div(total, period * octet * down * octets_worth_a_thread));
    return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(arrays)};
  }

  __device__ int64_t place() const {
    return static_cast<int64_t>(blockIdx.x) * across + threadIdx.x % across;
  }

  /// This thread's first stretch, and the distance to each next one.
  __device__ int64_t first_stretch() const {
    return static_cast<int64_t>(blockIdx.y) * down + threadIdx.x / across;
  }
  __device__ int stretch_step() const { return down * static_cast<int>(gridDim.y); }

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

  /// Calls `body(start, first's values, second's values)` for each of this thread's octets, of which it loads
  /// `depth` at a time. The last one may reach past `total`, and has zeros there.
  template <int depth, class T, class Body>
  __device__ __forceinline__ void for_each_octet(const Operands<T>& in, const Body& body) const {
    const int64_t line = threadIdx.x / across;
    if (line >= down || place() >= period) return;
    const int64_t step = period * octet * down * gridDim.y;
    int64_t stretch = first_stretch();
    int64_t start = (stretch * period + place()) * octet;
    Compute<T> first[octet] = {};
    Compute<T> second[octet] = {};

    using Bits = RawPack<T, octet>;
    const auto addresses = reinterpret_cast<uintptr_t>(in.first) | reinterpret_cast<uintptr_t>(in.second);
    const int64_t whole_end = addresses % alignof(Bits) == 0 ? total / octet * octet : 0;
    while (start < whole_end) {
      // A place past the end loads the first again, so that no branch comes between the loads.
      const auto ahead = [&](int i) { return start + i * step < whole_end ? start + i * step : start; };
      Bits first_bits[depth] = {};
      Bits second_bits[depth] = {};
      unsigned masks[depth] = {};
      const auto fetch = [&](const T* array, int64_t gap, Bits(&bits)[depth]) {
        const T* const here = array + start + stretch * gap;
        const int64_t stride = step + stretch_step() * gap;
#pragma unroll
        for (int i = 0; i < depth; ++i)
          bits[i] = *reinterpret_cast<const Bits*>(start + i * step < whole_end ? here + i * stride : here);
      };
      if (in.first != nullptr) fetch(in.first, in.first_gap, first_bits);
      if (in.second != nullptr) fetch(in.second, in.second_gap, second_bits);
      if (in.mask != nullptr) {
#pragma unroll
        for (int i = 0; i < depth; ++i) masks[i] = in.mask[static_cast<uint64_t>(ahead(i)) / octet];
      }
      // Otherwise nvcc moves each load down to its use.
      asm volatile("" ::: "memory");
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (start >= whole_end) break;
        unpack<T>(first_bits[i], first);
        unpack<T>(second_bits[i], second);
        if (in.mask != nullptr) apply_mask(masks[i], first);
        body(start, first, second);
        start += step;
        stretch += stretch_step();
      }
    }

    for (; start < total; start += step, stretch += stretch_step()) {
      load(in.first + stretch * in.first_gap, start, in.first == nullptr ? 0 : total, first);
      load(in.second + stretch * in.second_gap, start, in.second == nullptr ? 0 : total, second);
      if (in.mask != nullptr) apply_mask(in.mask[start / octet], first);
      body(start, first, second);
    }
  }

  int64_t total;
  int64_t channels;
  int64_t period;
  /// A block's threads along a stretch, and the stretches that it covers at once.
  int across;
  int down;
};

}  // namespace wick::cuda
