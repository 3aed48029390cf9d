#include "wick/tensor/check.h"

#include <algorithm>

namespace wick {

void check_defined(std::string_view op, Argument argument) {
  if (!argument.tensor.defined()) fail(op, "{} is undefined, but a tensor is expected", argument.name);
}

void check_floating(std::string_view op, Argument argument) {
  check_defined(op, argument);
  const Tensor& tensor = argument.tensor;
  if (!is_floating(tensor.dtype())) {
    fail(op, "{} {} is {}, but a floating type is expected", argument.name, tensor.shape(), tensor.dtype());
  }
}

void check_same_device(std::string_view op, std::initializer_list<Argument> arguments) {
  const Argument& first = *arguments.begin();
  check_defined(op, first);
  for (const auto& [name, tensor] : arguments) {
    if (!tensor.defined() || tensor.device() == first.tensor.device()) continue;
    fail(op, "{} {} is on {}, but {} {} is on {}", first.name, first.tensor.shape(), first.tensor.device(),
         name, tensor.shape(), tensor.device());
  }
}

void check_same_dtype(std::string_view op, std::initializer_list<Argument> arguments) {
  const Argument& first = *arguments.begin();
  check_defined(op, first);
  for (const auto& [name, tensor] : arguments) {
    if (!tensor.defined() || tensor.dtype() == first.tensor.dtype()) continue;
    fail(op, "{} {} is {}, but {} {} is {}", first.name, first.tensor.shape(), first.tensor.dtype(), name,
         tensor.shape(), tensor.dtype());
  }
}

void check_sizes(std::string_view op, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(op, "got the shape {}, but sizes must not be negative", shape);
  }
}

int64_t checked_bytes(const Shape& shape, DType dtype) {
  check_sizes("tensor", shape);
  int64_t bytes = 0;
  if (__builtin_mul_overflow(shape.numel(), element_size(dtype), &bytes)) {
    fail("tensor", "{} of {} has more bytes than an int64 can count", shape, dtype);
  }
  return bytes;
}

void check_fits(std::string_view op, Scalar value, DType dtype) {
  if (is_floating(dtype) || (dtype == DType::int64 && value.dtype() == DType::int64)) return;
  const auto real = value.to<double>();
  const double lowest = dtype == DType::int64 ? -0x1p63 : 0;
  const double beyond = dtype == DType::int64 ? 0x1p63 : dtype == DType::uint8 ? 256 : 2;
  if (!(real >= lowest && real < beyond)) fail(op, "got the value {}, but {} cannot hold it", real, dtype);
}

int64_t wrap_dim(std::string_view op, int64_t dim, const Shape& shape, int64_t extra) {
  const int64_t rank = std::max<int64_t>(shape.size() + extra, 1);
  if (dim < -rank || dim >= rank) {
    fail(op, "dimension {} is out of range for {}, which expects {} to {}", dim, shape, -rank, rank - 1);
  }
  return dim < 0 ? dim + rank : dim;
}

DimMask wrap_dims(std::string_view op, const Shape& dims, const Shape& shape) {
  DimMask mask{};
  if (dims.empty()) mask.fill(true);
  for (const int64_t dim : dims) {
    const int64_t wrapped = wrap_dim(op, dim, shape);
    if (mask[wrapped]) fail(op, "got dimensions {} for {}, but each may appear only once", dims, shape);
    mask[wrapped] = true;
  }
  return mask;
}

}  // namespace wick
