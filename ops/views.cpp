// Tensor's views and conversions, with their gradients.
#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/broadcast.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;

/// For a result that holds the same elements in the same row-major order.
Tensor record_reshape(std::string_view name, const Tensor& y, const Tensor& x) {
  return autograd::record(name, y, {x}, {},
                          [shape = x.shape()](Backward& b) { b.set(0, view::reshape(b.grad(), shape)); });
}

/// For a view of some of the elements: the others get zeros.
template <class Part>
Tensor record_part(std::string_view name, const Tensor& x, const Part& part) {
  return autograd::record(
      name, part(x), {x}, {}, [part, shape = x.shape(), order = dim_order(x)](Backward& b) {
        const Tensor whole = allocate(shape, order, b.grad().dtype(), b.grad().device()).zero_();
        copy_into(part(whole), b.grad());
        b.set(0, whole);
      });
}

/// For a copy. Backward::set converts the type.
Tensor record_copy(std::string_view name, const Tensor& y, const Tensor& x) {
  return autograd::record(name, y, {x}, {}, [dtype = x.dtype(), device = x.device()](Backward& b) {
    b.set(0, b.grad().device() == device ? b.grad() : copy_as(b.grad(), dtype, device));
  });
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  if (graph::is_watched())
    return graph::call("reshape", {*this}, {{"shape", shape}}, [&] { return reshape(shape); });
  return record_reshape("reshape", view::reshape(*this, shape), *this);
}

Tensor Tensor::squeeze(const Dims& dims) const {
  if (graph::is_watched())
    return graph::call("squeeze", {*this}, {{"dims", Shape(dims)}}, [&] { return squeeze(dims); });
  return record_reshape("squeeze", view::squeeze(*this, dims), *this);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  if (graph::is_watched())
    return graph::call("unsqueeze", {*this}, {{"dim", dim}}, [&] { return unsqueeze(dim); });
  return record_reshape("unsqueeze", view::unsqueeze(*this, dim), *this);
}

Tensor Tensor::permute(const Shape& dims) const {
  if (graph::is_watched())
    return graph::call("permute", {*this}, {{"dims", dims}}, [&] { return permute(dims); });
  return autograd::record("permute", view::permute(*this, dims), {*this}, {}, [dims](Backward& b) {
    Shape wrapped = dims;
    for (int64_t& dim : wrapped) dim = wrap_dim("permute", dim, b.grad().shape());
    b.set(0, view::permute(b.grad(), view::inverse_permutation(wrapped)));
  });
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  if (graph::is_watched())
    return graph::call("transpose", {*this}, {{"dim0", dim0}, {"dim1", dim1}},
                       [&] { return transpose(dim0, dim1); });
  return autograd::record("transpose", view::transpose(*this, dim0, dim1), {*this}, {},
                          [=](Backward& b) { b.set(0, view::transpose(b.grad(), dim0, dim1)); });
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  if (graph::is_watched())
    return graph::call("slice", {*this}, {{"dim", dim}, {"start", start}, {"end", end}, {"step", step}},
                       [&] { return slice(dim, start, end, step); });
  return record_part("slice", *this, [=](const Tensor& x) { return view::slice(x, dim, start, end, step); });
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  if (graph::is_watched())
    return graph::call("select", {*this}, {{"dim", dim}, {"index", index}},
                       [&] { return select(dim, index); });
  return record_part("select", *this, [=](const Tensor& x) { return view::select(x, dim, index); });
}

Tensor Tensor::expand(const Shape& shape) const {
  if (graph::is_watched())
    return graph::call("expand", {*this}, {{"shape", shape}}, [&] { return expand(shape); });
  return autograd::record("expand", view::expand(*this, shape), {*this}, {},
                          [original = this->shape()](Backward& b) { b.set(0, sum_to(b.grad(), original)); });
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  if (graph::is_watched()) return graph::call("to", {*this}, {}, [&] { return to(dtype); });
  return record_copy("to", copy_as(*this, dtype, device()), *this);
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  if (graph::is_watched()) return graph::call("to", {*this}, {}, [&] { return to(device); });
  return record_copy("to", copy_as(*this, dtype(), device), *this);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  if (graph::is_watched()) return graph::call("contiguous", {*this}, {}, [&] { return contiguous(format); });
  return is_contiguous(format) ? *this : record_copy("contiguous", in_format(*this, format), *this);
}

Tensor Tensor::clone() const {
  if (graph::is_watched()) return graph::call("clone", {*this}, {}, [&] { return clone(); });
  return record_copy("clone", copy_of(*this), *this);
}

}  // namespace wick
