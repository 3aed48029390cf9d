// The one place where a device picks its kernels.
//
// A family of kernels is an abstract struct, its contract, with a static accessor for each back end.
// Every contract shares these rules:
//  - The op has checked the arguments and allocated the results. Kernels know nothing of autograd.
//  - Tensors may be empty.
//  - A kernel may only queue its work, so it returns nothing to the host: whatever changes from step to
//    step (a learning rate, a step count, a random key) reaches it in a tensor.
#pragma once

#include "wick/tensor/tensor.h"

/// Marks maths that is written once for every back end.
#ifdef __CUDACC__
#define WICK_HOST_DEVICE __host__ __device__
#else
#define WICK_HOST_DEVICE
#endif

namespace wick {

WICK_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Throws, with the reason, unless `device` can be used.
void require_available(Device device);

template <class Family>
const Family& kernels(Device device) {
  require_available(device);
  if constexpr (WICK_HAS_CUDA) {
    if (device.is_cuda()) return Family::cuda();
  }
  return Family::cpu();
}

/// The base of every contract. Its implementations are stateless.
struct KernelFamily {
  KernelFamily() = default;
  KernelFamily(const KernelFamily&) = delete;
  KernelFamily& operator=(const KernelFamily&) = delete;

 protected:
  ~KernelFamily() = default;
};

/// What an accessor returns. Being constant, it also serves tensors that are made or destroyed outside main.
template <class Implementation>
inline constexpr Implementation instance{};

/// Where a kernel puts a gradient: over what `tensor` holds, or added to it. Undefined if it is not wanted.
struct GradOut {
  Tensor tensor{};
  bool accumulate = false;

  bool wanted() const { return tensor.defined(); }
};

}  // namespace wick
