#include "wick/autograd/home.h"

#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::autograd {
namespace {

std::atomic<uint64_t> next_serial = 0;

}  // namespace

HomeOwner::HomeOwner() : serial(next_serial++) {}

void Home::move_to(const Tensor& memory) {
  memory_ = memory;
  tenant_.reset();
}

bool Home::is_in_order(const Shape& order) const {
  return exists() && has_strides(memory_, dense_strides(memory_.shape(), order));
}

Tensor Home::claim() {
  if (const auto tenant = tenant_.lock()) {
    const Tensor elsewhere = copy_of(memory_);
    tenant->data = static_cast<std::byte*>(elsewhere.data_ptr());
    tenant->deleter = [elsewhere](void*) {};
  }
  Tensor grad = from_blob(memory_.data_ptr(), memory_.shape(),
                          {memory_.dtype(), memory_.device(), memory_.strides(), [kept = memory_](void*) {}});
  tenant_ = impl(grad).storage;
  return grad;
}

bool Home::holds(const Tensor& tensor) const {
  return tensor.defined() && impl(tensor).storage == tenant_.lock() && has_strides(tensor, memory_.strides());
}

}  // namespace wick::autograd
