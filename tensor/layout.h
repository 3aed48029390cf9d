// Strides, and allocating or copying tensors in a given order in memory. Nothing here records gradients.
#pragma once

#include <string_view>

#include "wick/tensor/tensor.h"

namespace wick {

/// Dimensions from the slowest-varying in memory to the fastest.
Shape dim_order(MemoryFormat format, int64_t rank);
Shape dim_order(const Shape& shape, const Shape& strides);
inline Shape dim_order(const Tensor& tensor) { return dim_order(tensor.shape(), tensor.strides()); }
/// The tensor's own order, but with `dim` varying fastest.
Shape order_with_innermost(const Tensor& tensor, int64_t dim);

/// Strides that fill a block of memory without gaps, with the dimensions in `order`.
Shape dense_strides(const Shape& shape, const Shape& order);
/// Whether the strides are these, leaving aside dimensions of size 1, whose strides mean nothing.
bool has_strides(const Tensor& tensor, const Shape& strides);
/// Whether the elements fill a block of memory without gaps or repeats, in any order.
bool is_dense(const Tensor& tensor);

/// The fewest dimensions that visit the same elements in the same sequence as `order` does. Never empty.
struct Walk {
  Shape shape;
  Shape strides;
};
Walk collapse(const Tensor& tensor, const Shape& order);

/// The shape that both broadcast to.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// Uninitialised tensors. `order` is as dim_order() returns it.
Tensor allocate(const Shape& shape, const Shape& order, DType dtype, Device device);
Tensor allocate(const Shape& shape, DType dtype, Device device,
                MemoryFormat format = MemoryFormat::contiguous);
/// An uninitialised tensor with the shape, device and order in memory of `model`.
Tensor allocate_like(const Tensor& model, DType dtype);

/// Copies between tensors of one shape, whatever their types, strides and devices. It checks nothing.
void copy_into(const Tensor& target, const Tensor& source);

/// A dense copy in the same order in memory.
Tensor copy_as(const Tensor& tensor, DType dtype, Device device);
inline Tensor copy_of(const Tensor& tensor) { return copy_as(tensor, tensor.dtype(), tensor.device()); }

// Each returns `tensor` itself if it is already as asked, or undefined; otherwise a copy.
Tensor in_order(const Tensor& tensor, const Shape& order);
Tensor in_format(const Tensor& tensor, MemoryFormat format);
Tensor in_dtype(const Tensor& tensor, DType dtype);

}  // namespace wick
