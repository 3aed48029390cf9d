#include "rows.h"

#include "wick/autograd/grad.h"
#include "wick/tensor/random.h"

namespace wick::bench {

int64_t Place::batch(int64_t on_gpu, int64_t on_cpu) const {
  if (forced_batch > 0) return forced_batch;
  return device.is_cuda() ? on_gpu : on_cpu;
}

Tensor Place::random(const Shape& shape, bool requires_grad) const {
  const MemoryFormat format = shape.size() == 4 ? MemoryFormat::channels_last : MemoryFormat::contiguous;
  return randn(shape, {.dtype = dtype, .device = device}).contiguous(format).requires_grad_(requires_grad);
}

std::function<void()> backward_of(const Place& place, const Tensor& y, const std::vector<Tensor>& inputs) {
  const autograd::GradOptions options{.grad_output = place.random(y.shape()).to(y.dtype()),
                                      .retain_graph = true};
  return [=] { autograd::grad(y, inputs, options); };
}

}  // namespace wick::bench
