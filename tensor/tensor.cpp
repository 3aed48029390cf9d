// The handle, and reading a tensor from the host.
#include "wick/tensor/tensor.h"

#include "wick/tensor/check.h"
#include "wick/tensor/deferred.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/watcher.h"

namespace wick {

Tensor detail::TensorImpl::wrap(TensorImpl impl) {
  return handle(std::make_shared<TensorImpl>(std::move(impl)));
}

Tensor detail::TensorImpl::handle(std::shared_ptr<TensorImpl> impl) {
  Tensor tensor;
  tensor.impl_ = std::move(impl);
  return tensor;
}

const std::shared_ptr<TensorImpl>& detail::TensorImpl::of(const Tensor& tensor) {
  if (!tensor.defined()) {
    fail("tensor", "an undefined tensor was used, such as an empty handle or grad() before backward()");
  }
  return tensor.impl_;
}

bool is_exclusive(const Tensor& tensor) {
  const auto& storage = impl(tensor).storage;
  return TensorImpl::of(tensor).use_count() == 1 && storage.use_count() == 1 && !storage->is_external;
}

Operand::Operand(Tensor tensor) : tensor_(std::move(tensor)) { static_cast<void>(impl(tensor_)); }

const Shape& Tensor::shape() const& { return impl(*this).shape; }

const Shape& Tensor::strides() const& { return impl(*this).strides; }

int64_t Tensor::size(int64_t dim) const {
  if (shape().empty()) fail("size", "dimension {} was asked for, but the tensor [] has none", dim);
  return shape()[wrap_dim("size", dim, shape())];
}

DType Tensor::dtype() const { return impl(*this).dtype; }

Device Tensor::device() const { return impl(*this).storage->device; }

bool Tensor::is_contiguous(MemoryFormat format) const {
  return has_strides(*this, dense_strides(shape(), dim_order(format, dim())));
}

void* borrow_address(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  if (self.storage->device.is_cuda()) ++self.storage->accesses;
  if (self.storage->deferral) finish_deferred(*self.storage);
  StorageLog::note(self.storage);
  TensorWatcher::note(TensorWatcher::Access::read, "data_ptr", tensor);
  return self.storage->data + self.offset * element_size(self.dtype);
}

void* Tensor::data_ptr() const {
  finish_readers_of(*this);
  impl(*this).storage->is_exposed = true;
  return borrow_address(*this);
}

void* Tensor::checked_data(DType wanted) const {
  if (dtype() != wanted) fail("data", "the tensor {} is {}, but {} was asked for", shape(), dtype(), wanted);
  return data_ptr();
}

Tensor Tensor::packed_on_cpu(DType dtype) const {
  TensorWatcher::note(TensorWatcher::Access::read, "to_vector", *this);
  Tensor host = allocate(shape(), dtype, Device::cpu());
  copy_into(host, *this);
  return host;
}

Scalar Tensor::only_element() const {
  TensorWatcher::note(TensorWatcher::Access::read, "item", *this);
  if (numel() != 1)
    fail("item", "the tensor {} has {} elements, but exactly 1 is expected", shape(), numel());
  if (is_floating(dtype())) return *packed_on_cpu(DType::float64).data<double>();
  return *packed_on_cpu(DType::int64).data<int64_t>();
}

Scalar Tensor::only_element_within(long double lowest, long double highest) const {
  const Scalar element = only_element();
  if (const auto value = element.to<long double>(); !(value >= lowest && value <= highest)) {
    fail("item", "the element is {}, but the type asked for holds {:.0f} to {:.0f}", element.to<double>(),
         lowest, highest);
  }
  return element;
}

}  // namespace wick
