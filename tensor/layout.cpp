#include "wick/tensor/layout.h"

#include <algorithm>

#include "wick/tensor/check.h"
#include "wick/tensor/deferred.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/kernels.h"

namespace wick {

Shape dim_order(MemoryFormat format, int64_t rank) {
  Shape order;
  for (int64_t d = 0; d < rank; ++d) order.push_back(d);
  if (format == MemoryFormat::channels_last && rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape dim_order(const Shape& shape, const Shape& strides) {
  // Dimensions of size 1 and broadcast ones say nothing about the order, so they stay where they are.
  Shape places;
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] != 0) places.push_back(d);
  }
  Shape sorted = places;
  std::ranges::sort(sorted, [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  Shape order = dim_order(MemoryFormat::contiguous, shape.size());
  for (int64_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Shape order_with_innermost(const Tensor& tensor, int64_t dim) {
  Shape order = dim_order(tensor);
  int64_t* const place = std::ranges::find(order, dim);
  if (place != order.end()) std::rotate(place, place + 1, order.end());
  return order;
}

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[order[i]], 1), &stride)) {
      fail("shape", "{} has more elements than an int64 can count", shape);
    }
  }
  return strides;
}

bool has_strides(const Tensor& tensor, const Shape& strides) {
  const TensorImpl& self = impl(tensor);
  for (int64_t d = 0; d < self.shape.size(); ++d) {
    if (self.shape[d] != 1 && self.strides[d] != strides[d]) return self.shape.numel() == 0;
  }
  return true;
}

bool is_dense(const Tensor& tensor) {
  return has_strides(tensor, dense_strides(tensor.shape(), dim_order(tensor)));
}

Walk collapse(const Tensor& tensor, const Shape& order) {
  const TensorImpl& self = impl(tensor);
  Walk walk;
  for (const int64_t d : order) {
    if (self.shape[d] == 1) continue;
    const int64_t last = walk.shape.size() - 1;
    if (last >= 0 && walk.strides[last] == self.shape[d] * self.strides[d]) {
      walk.shape[last] *= self.shape[d];
      walk.strides[last] = self.strides[d];
    } else {
      walk.shape.push_back(self.shape[d]);
      walk.strides.push_back(self.strides[d]);
    }
  }
  return walk.shape.empty() ? Walk{{1}, {1}} : walk;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int64_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t left = a[a.size() - back];
    const int64_t right = b[b.size() - back];
    if (left != right && left != 1 && right != 1) {
      fail(op,
           "{} and {} do not broadcast: dimension {} has sizes {} and {}, but expects them equal or one to "
           "be 1",
           a, b, -back, left, right);
    }
    result[result.size() - back] = left == 1 ? right : left;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                [](int64_t a, int64_t b) { return a == b || a == 1; });
}

Tensor allocate(const Shape& shape, const Shape& order, DType dtype, Device device) {
  if (dtype == DType::float64 && !device.is_cpu()) {
    fail("tensor", "float64 {} was asked for on {}, but only the CPU has float64: use float32", shape,
         device);
  }
  return TensorImpl::wrap({.storage = std::make_shared<Storage>(device, checked_bytes(shape, dtype)),
                           .shape = shape,
                           .strides = dense_strides(shape, order),
                           .dtype = dtype});
}

Tensor allocate(const Shape& shape, DType dtype, Device device, MemoryFormat format) {
  return allocate(shape, dim_order(format, shape.size()), dtype, device);
}

Tensor allocate_like(const Tensor& model, DType dtype) {
  return allocate(model.shape(), dim_order(model), dtype, model.device());
}

void copy_into(const Tensor& target, const Tensor& source) {
  kernels<CopyKernels>(target.device().is_cpu() ? source.device() : target.device()).copy(target, source);
}

Tensor copy_as(const Tensor& tensor, DType dtype, Device device) {
  Tensor copy = allocate(tensor.shape(), dim_order(tensor), dtype, device);
  copy_into(copy, tensor);
  return copy;
}

Tensor in_order(const Tensor& tensor, const Shape& order) {
  // A kernel is about to read it. Within that kernel's parallel loop, deferred work would get one thread.
  if (tensor.defined()) finish_deferred(*impl(tensor).storage);
  if (!tensor.defined() || has_strides(tensor, dense_strides(tensor.shape(), order))) return tensor;
  Tensor copy = allocate(tensor.shape(), order, tensor.dtype(), tensor.device());
  copy_into(copy, tensor);
  return copy;
}

Tensor in_format(const Tensor& tensor, MemoryFormat format) {
  return tensor.defined() ? in_order(tensor, dim_order(format, tensor.dim())) : tensor;
}

Tensor in_dtype(const Tensor& tensor, DType dtype) {
  return !tensor.defined() || tensor.dtype() == dtype ? tensor : copy_as(tensor, dtype, tensor.device());
}

}  // namespace wick
