// Comes first in every .cu file that the host compiler builds: CUDA's keywords, built-in variables and
// intrinsics, and a typed cudaLaunchKernelEx.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, modernize-deprecated-headers)

// One block runs at a time, so a static variable can stand for shared memory. The tag goes into its symbol,
// which is how the emulator finds and poisons it. NVIDIA's headers define the other keywords away.
#undef __shared__
#define __shared__ __attribute__((abi_tag("cuda_shared"))) static
#define __launch_bounds__(...)

#include <cuda_runtime.h>
#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
constexpr int warpSize = 32;

namespace emulator {

enum class WarpCall : uint8_t { sync, ballot, shuffle, shuffle_xor, shuffle_down };

/// Waits for the lanes in `mask`. A shuffle returns the `value` of the lane that `operand` and `width` pick.
uint64_t warp_call(WarpCall call, unsigned mask, uint64_t value, unsigned operand = 0, int width = warpSize);
/// Waits for the whole block to reach this line.
void block_barrier(const char* file, int line);

template <class T>
T shuffle(WarpCall call, unsigned mask, T value, unsigned operand, int width) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(uint64_t), "shuffles take numbers");
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = warp_call(call, mask, bits, operand, width);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

struct KernelArgument {
  const void* data = nullptr;
  size_t size = 0;
  size_t alignment = 0;
};

using AnyKernel = void (*)();
/// Casts a kernel back to its type, and calls it with the arguments at the given addresses.
using KernelCaller = void (*)(AnyKernel kernel, void* const* arguments);

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, AnyKernel kernel, KernelCaller caller,
                          const KernelArgument* arguments, size_t count);

template <class... Parameters>
void call_kernel(AnyKernel kernel, void* const* arguments) {
  [&]<size_t... index>(std::index_sequence<index...>) {
    reinterpret_cast<void (*)(Parameters...)>(kernel)(*static_cast<const Parameters*>(arguments[index])...);
  }(std::index_sequence_for<Parameters...>());
}

template <class T>
KernelArgument kernel_argument(T& value) {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied byte by byte");
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&value);  // Stale bytes could look like a host pointer.
#endif
  return {&value, sizeof(T), alignof(T)};  // NOLINT(bugprone-sizeof-expression)
}

template <class... Parameters, class... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... given) {
  return [&](Parameters... values) {
    const KernelArgument arguments[] = {kernel_argument(values)..., {}};
    return launch_kernel(*config, reinterpret_cast<AnyKernel>(kernel), call_kernel<Parameters...>, arguments,
                         sizeof...(values));
  }(std::forward<Arguments>(given)...);
}

inline float reciprocal_root(float x) { return 1.0F / sqrtf(x); }

}  // namespace emulator

#define cudaLaunchKernelEx emulator::launch
#define rsqrtf emulator::reciprocal_root  // A macro, because newer C libraries declare the name.

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::block_barrier(file, line);
}
inline void __syncwarp(unsigned mask = ~0U) { emulator::warp_call(emulator::WarpCall::sync, mask, 0); }
inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return static_cast<unsigned>(emulator::warp_call(emulator::WarpCall::ballot, mask, predicate != 0 ? 1 : 0));
}
template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return emulator::shuffle(emulator::WarpCall::shuffle, mask, +value, lane, width);
}
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  return emulator::shuffle(emulator::WarpCall::shuffle_xor, mask, +value, lane_mask, width);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return emulator::shuffle(emulator::WarpCall::shuffle_down, mask, +value, delta, width);
}

/// It runs fast, so that a kernel that waits for it soon ends.
inline long long clock64() {
  static long long cycles = 0;
  return cycles += 1 << 20;
}

// Threads change only at barriers and warp calls, so plain accesses are atomic and in order.

inline void __threadfence() {}
inline void __threadfence_system() {}
inline unsigned atomicInc(unsigned* address, unsigned last) {
  return std::exchange(*address, *address >= last ? 0 : *address + 1);
}
template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*address, *address == expected ? value : *address);
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, modernize-deprecated-headers)
