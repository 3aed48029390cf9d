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
  FusedRelu relu{.enabled = true};
  // Just below 6, bfloat16 has steps of 1 / 32.
  if (activation == Activation::relu6) relu.six_from = y.dtype() == DType::bfloat16 ? 6 - 1.0F / 64 : 6;
  if (std::ranges::any_of(inputs, autograd::is_tracked))
    relu.mask = allocate({ceil_div(y.numel(), mask_block) * (mask_block / 8)}, DType::uint8, y.device());
  return relu;
}

Tensor gradient_before_relu(autograd::Backward& backward, const Tensor& mask, const Shape& order) {
  Tensor grad = autograd::take_gradient(backward, order);
  if (!mask.defined()) return grad;
  Tensor out = autograd::reuse_or_allocate(grad);
  kernels<ReluKernels>(grad.device()).backward(grad, mask, out);
  return out;
}

Tensor apply_activation(Activation activation, const Tensor& x) {
  if (activation == Activation::none) return x;
  const bool is_capped = activation == Activation::relu6;
  const char* op = is_capped ? "relu6" : "relu";
  check_defined(op, {"input", x});
  if (x.dtype() == DType::boolean) fail(op, "input {} is bool, but a number type is expected", x.shape());
  if (!is_floating(x.dtype())) return is_capped ? minimum(maximum(x, 0), 6) : maximum(x, 0);
  const trace::Span span(op);
  const Shape order = dim_order(x);
  const Tensor y = empty_like(x);
  const FusedRelu relu = fuse(activation, y, {x});
  kernels<ReluKernels>(x.device()).forward(in_order(x, order), relu, y);
  return autograd::record(op, y, {x}, {relu.mask}, [order](autograd::Backward& b) {
    b.set(0, gradient_before_relu(b, b.saved(0), order));
  });
}

Tensor relu(const Tensor& x) { return apply_activation(Activation::relu, x); }
Tensor relu6(const Tensor& x) { return apply_activation(Activation::relu6, x); }

}  // namespace wick
