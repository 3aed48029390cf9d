#include "wick/autograd/bucket_view.h"

#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::autograd {
namespace {

std::atomic<uint64_t> next_serial = 0;

}  // namespace

Reducer::Reducer() : serial(next_serial++) {}

void BucketView::move_to(const Tensor& memory) {
  memory_ = memory;
  gradient_storage_.reset();
}

bool BucketView::is_in_order(const Shape& order) const {
  return exists() && has_strides(memory_, dense_strides(memory_.shape(), order));
}

Tensor BucketView::claim() {
  if (const auto gradient_storage = gradient_storage_.lock()) {
    const Tensor elsewhere = copy_of(memory_);
    gradient_storage->data = static_cast<std::byte*>(elsewhere.data_ptr());
    gradient_storage->deleter = [elsewhere](void*) {};
  }
  Tensor grad = from_blob(memory_.data_ptr(), memory_.shape(),
                          {memory_.dtype(), memory_.device(), memory_.strides(), [kept = memory_](void*) {}});
  gradient_storage_ = impl(grad).storage;
  return grad;
}

bool BucketView::holds(const Tensor& tensor) const {
  return tensor.defined() && impl(tensor).storage == gradient_storage_.lock() &&
         has_strides(tensor, memory_.strides());
}

}  // namespace wick::autograd
