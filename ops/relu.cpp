#include "wick/ops/relu.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/ops/binary.h"
#include "wick/ops/fused_relu.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/trace.h"

namespace wick {

FusedRelu fuse(Activation activation, const Tensor& y, std::initializer_list<Tensor> inputs) {
  if (activation == Activation::none) return {};
  if (std::ranges::none_of(inputs, autograd::is_tracked)) return {.enabled = true};
  const int64_t blocks = ceil_div(y.numel(), mask_block);
  return {.enabled = true, .mask = allocate({blocks * (mask_block / 8)}, DType::uint8, y.device())};
}

Tensor gradient_before_relu(autograd::Backward& backward, const Tensor& mask, const Shape& order) {
  Tensor grad = autograd::take_gradient(backward, order);
  if (!mask.defined()) return grad;
  Tensor out = autograd::reuse_or_allocate(grad);
  kernels<ReluKernels>(grad.device()).backward(grad, mask, out);
  return out;
}

Tensor relu(const Tensor& x) {
  check_defined("relu", {"input", x});
  if (x.dtype() == DType::boolean) fail("relu", "input {} is bool, but a number type is expected", x.shape());
  if (!is_floating(x.dtype())) return maximum(x, 0);
  const trace::Span span("relu");
  const Shape order = dim_order(x);
  const Tensor y = empty_like(x);
  const Tensor mask = fuse(Activation::relu, y, {x}).mask;
  kernels<ReluKernels>(x.device()).forward(in_order(x, order), y, mask);
  return autograd::record("relu", y, {x}, {mask}, [order](autograd::Backward& b) {
    b.set(0, gradient_before_relu(b, b.saved(0), order));
  });
}

}  // namespace wick
