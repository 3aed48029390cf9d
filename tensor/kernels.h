// The contracts of the kernels that tensor/ needs for itself.
#pragma once

#include "wick/tensor/backend.h"

namespace wick {

class CachingAllocator;

struct MemoryKernels : KernelFamily {
  static const MemoryKernels& cpu();
  static const MemoryKernels& cuda();

  /// Memory for work queued from now on by this thread.
  virtual std::byte* allocate(Device device, int64_t bytes) const = 0;
  virtual void free(Device device, std::byte* data) const = 0;
  /// The cache behind them, for its figures.
  virtual CachingAllocator& cache(Device device) const = 0;
};

/// Tensors have one shape and any strides.
struct CopyKernels : KernelFamily {
  static const CopyKernels& cpu();
  static const CopyKernels& cuda();

  /// Converts the type. A GPU's back end also serves copies to and from other devices; a copy to the host
  /// waits, and one from the host has read its source when it returns.
  virtual void copy(const Tensor& target, const Tensor& source) const = 0;
  virtual void fill(const Tensor& target, Scalar value) const = 0;
  /// target += alpha * source, computed in the target's compute type.
  virtual void add(const Tensor& target, const Operand& source, Scalar alpha) const = 0;
};

struct Distribution;
struct RandomKey;

/// Keys are as in philox.h.
struct RandomKernels : KernelFamily {
  static const RandomKernels& cpu();
  static const RandomKernels& cuda();

  /// The key is a kernel's argument, and not a copy from the host, so a graph can hold this call.
  virtual void store_key(const RandomKey& key, const Tensor& out) const = 0;
  /// Fills the row-major `out`.
  virtual void sample(const Distribution& distribution, const Tensor& key, const Tensor& out) const = 0;
};

}  // namespace wick
