// Moving neighbouring elements between memory and registers, 16 bytes at a time.
#pragma once

#include <cuda_bf16.h>

#include "wick/tensor/cuda/launch.cuh"

namespace wick::cuda {

template <class T, int width>
struct alignas(sizeof(T) * width < 16 ? sizeof(T) * width : 16) Pack {
  T values[width];
};

/// The same bytes as whole words, which a load can leave untouched in registers until they are needed.
template <class T, int width>
using RawPack = Pack<uint32_t, sizeof(T) * width / sizeof(uint32_t)>;

template <class T, class C, int width>
__device__ __forceinline__ void unpack(const RawPack<T, width>& bits, C (&values)[width]) {
  Pack<T, width> pack;
  memcpy(static_cast<void*>(&pack), &bits, sizeof pack);
#pragma unroll
  for (int i = 0; i < width; ++i) values[i] = convert<C>(pack.values[i]);
}

/// Elements of type T in 16 bytes.
template <class T>
inline constexpr int pack_width = 16 / sizeof(T);

template <class T, int width>
__device__ __forceinline__ bool is_whole_pack(const T* data, int64_t first, int64_t end) {
  return first + width <= end && reinterpret_cast<uintptr_t>(data + first) % alignof(Pack<T, width>) == 0;
}

/// values = data[first...], with zeros from `end` on. A pack that is cut short or misaligned goes by element,
/// so kernels need no second version for odd sizes and offsets.
template <class T, class C, int width>
__device__ __forceinline__ void load(const T* data, int64_t first, int64_t end, C (&values)[width]) {
  if (is_whole_pack<T, width>(data, first, end)) {
    const Pack<T, width> pack = *reinterpret_cast<const Pack<T, width>*>(data + first);
#pragma unroll
    for (int i = 0; i < width; ++i) values[i] = convert<C>(pack.values[i]);
  } else {
#pragma unroll
    for (int i = 0; i < width; ++i) values[i] = first + i < end ? convert<C>(data[first + i]) : C();
  }
}

/// data[first...] = values, up to `end`.
template <class T, class C, int width>
__device__ __forceinline__ void store(T* data, int64_t first, int64_t end, const C (&values)[width]) {
  if (!is_whole_pack<T, width>(data, first, end)) {
#pragma unroll
    for (int i = 0; i < width; ++i) {
      if (first + i < end) data[first + i] = convert<T>(values[i]);
    }
  } else if constexpr (std::is_same_v<T, BFloat16> && std::is_same_v<C, float> && width % 2 == 0) {
    // One instruction rounds a pair.
    RawPack<T, width> bits;
#pragma unroll
    for (int i = 0; i < width / 2; ++i) {
      const __nv_bfloat162_raw pair = __floats2bfloat162_rn(values[2 * i], values[2 * i + 1]);
      memcpy(&bits.values[i], &pair, sizeof pair);
    }
    *reinterpret_cast<RawPack<T, width>*>(data + first) = bits;
  } else {
    Pack<T, width> pack;
#pragma unroll
    for (int i = 0; i < width; ++i) pack.values[i] = convert<T>(values[i]);
    *reinterpret_cast<Pack<T, width>*>(data + first) = pack;
  }
}

}  // namespace wick::cuda
