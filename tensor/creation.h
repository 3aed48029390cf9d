// Ways to make a tensor. New tensors are row-major, except that `_like` keeps its model's order in memory.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "wick/tensor/grad_mode.h"
#include "wick/tensor/tensor.h"

namespace wick {

struct TensorOptions {
  /// By default float32, or int64 or bool where the values given are integers or bools.
  std::optional<DType> dtype{};
  Device device{};
  bool requires_grad = false;
};

/// The elements are not initialised.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
Tensor empty_like(const Tensor& model);
Tensor zeros_like(const Tensor& model);
Tensor ones_like(const Tensor& model);
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});

/// A 1-D tensor of the values: `tensor({1.5, 2, 3})`. Reshape it for more dimensions.
Tensor tensor(std::initializer_list<Scalar> values, const TensorOptions& options = {});

struct BlobOptions {
  DType dtype = DType::float32;
  Device device{};
  /// In elements; row-major if empty.
  Shape strides{};
  /// Called when the last tensor on the buffer is gone. Without it, the caller keeps the buffer alive.
  std::function<void(void*)> deleter{};
};

/// Wraps a buffer without copying it.
Tensor from_blob(void* data, const Shape& shape, const BlobOptions& options = {});

/// A 1-D copy of the values, of their own type unless the options name another.
template <detail::Element T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  const Shape shape{static_cast<int64_t>(values.size())};
  const Tensor host = empty(shape, {.dtype = dtype_of<T>});
  T* next = host.data<T>();
  for (const T value : values) *next++ = value;
  const NoGrad no_grad;
  return empty(shape, {options.dtype.value_or(dtype_of<T>), options.device, options.requires_grad})
      .copy_(host);
}

}  // namespace wick
