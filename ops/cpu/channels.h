// Per-channel work on a dense [rows, C] array, done in flat blocks so that it vectorises for any C.
// A block that starts at `begin` finds its channels at `begin % C` in arrays that run on past C.
#pragma once

#include <array>
#include <new>
#include <vector>

#include "wick/ops/kernels/epilogue.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/kernels.h"

namespace wick::cpu {

/// A vector register that straddles two cache lines takes twice as long to load, and longer to store. Long
/// arrays come from the tensors' cache, since the heap would return their pages and fault them in again.
template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t line{64};
  static constexpr size_t least_cached = 16384 / sizeof(T);

  T* allocate(size_t count) {
    if (count < least_cached) return static_cast<T*>(::operator new(count * sizeof(T), line));
    return reinterpret_cast<T*>(MemoryKernels::cpu().allocate(Device::cpu(), count * sizeof(T)));
  }

  void deallocate(T* data, size_t count) {
    if (count < least_cached) return ::operator delete(data, line);
    MemoryKernels::cpu().free(Device::cpu(), reinterpret_cast<std::byte*>(data));
  }

  bool operator==(const LineAllocator&) const = default;
};

template <class T>
using Aligned = std::vector<T, LineAllocator<T>>;

/// `value(c)` for each channel, repeated for one block more.
template <class T, class Value>
Aligned<T> tile_channels(int64_t channels, const Value& value) {
  Aligned<T> tiled(channels + mask_block);
  for (int64_t c = 0; c < channels; ++c) tiled[c] = static_cast<T>(value(c));
  for (int64_t i = channels; i < std::ssize(tiled); ++i) tiled[i] = tiled[i - channels];
  return tiled;
}

/// N sums for each channel, laid out as [N, C]. `add(begin, count, sums)` adds one block's terms to
/// `sums[n][0 .. count)`, which are of type T. After a few dozen terms, each such sum is added to a Total.
/// The order of all additions is the same for any number of threads.
template <class T, class Total, size_t N, class Add>
std::vector<Total> sum_channels(int64_t total, int64_t channels, const Add& add) {
  constexpr int64_t terms = 64;
  const int64_t chunk = terms * ceil_div(channels, mask_block) * mask_block;
  const int64_t chunks = ceil_div(total, chunk);
  const int64_t width = channels + mask_block;
  const auto results = static_cast<int64_t>(N) * channels;
  std::vector<Total> partial(std::max<int64_t>(chunks, 1) * results);

  parallel_for(chunks, chunk, [&](int64_t first, int64_t last) {
    Aligned<T> scratch(N * width);
    // The loop runs backwards: the last op left the end in the cache, and the next pass begins at the start.
    for (int64_t index = last - 1; index >= first; --index) {
      std::ranges::fill(scratch, T{});
      vectorized([=, running = scratch.data(), out = partial.data() + index * results] {
        const int64_t end = std::min(total, (index + 1) * chunk);
        for (int64_t begin = index * chunk; begin < end; begin += mask_block) {
          std::array<T*, N> sums{};
          for (size_t n = 0; n < N; ++n) sums[n] = running + n * width + begin % channels;
          add(begin, std::min(mask_block, end - begin), sums);
        }
        for (size_t n = 0; n < N; ++n) {
          for (int64_t start = 0; start < width; start += channels) {
            const int64_t length = std::min(channels, width - start);
            for (int64_t c = 0; c < length; ++c) out[n * channels + c] += running[n * width + start + c];
          }
        }
      });
    }
  });
  for (int64_t index = 1; index < chunks; ++index) {
    for (int64_t i = 0; i < results; ++i) partial[i] += partial[index * results + i];
  }
  partial.resize(results);
  return partial;
}

}  // namespace wick::cpu
