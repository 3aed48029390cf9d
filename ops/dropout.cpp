#include "wick/ops/dropout.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/kernels/dropout.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

void check_arguments(std::string_view op, const Tensor& x, double p) {
  check_floating(op, {"input", x});
  if (!(p >= 0 && p <= 1)) fail(op, "p is {}, but a probability from 0 to 1 is expected", p);
}

/// The order in which a mask counts the elements. It is the one that images and other tensors usually have.
MemoryFormat mask_format(const Tensor& x) {
  return x.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::contiguous;
}

/// `x` and `y` are dense in one order: that of the mask, or else row-major.
void apply_mask(const DropoutRule& rule, const Tensor& mask, const Tensor& x, const Tensor& y) {
  const auto& kernel = kernels<DropoutKernels>(x.device());
  x.is_contiguous(mask_format(x)) ? kernel.apply(rule, mask, x, y) : kernel.apply_to_planes(rule, mask, x, y);
}

}  // namespace

Tensor dropout(const Tensor& x, double p, bool training) {
  if (graph::is_watched())
    return graph::call("dropout", {x}, {{"p", p}}, [&] { return dropout(x, p, training); });
  check_arguments("dropout", x, p);
  if (!training || p == 0) return x;
  // Attention weights and tokens have four dimensions too, and stay row-major.
  const Shape counted = dim_order(mask_format(x), x.dim());
  const bool lies_as_counted = x.is_contiguous(mask_format(x)) || dim_order(x) == counted;
  const Shape order = lies_as_counted ? counted : dim_order(MemoryFormat::contiguous, x.dim());
  const DropoutRule rule(p, random_rank());
  const Tensor mask = kernels<DropoutKernels>(x.device()).draw(rule, next_random_key(x.device()), x.numel());
  const Tensor y = allocate(x.shape(), order, x.dtype(), x.device());
  apply_mask(rule, mask, in_order(x, order), y);
  return autograd::record("dropout", y, {x}, {mask}, [rule, order](autograd::Backward& b) {
    const Tensor grad = autograd::take_gradient(b, order);
    const Tensor out = autograd::reuse_or_allocate(grad);
    apply_mask(rule, b.saved(0), grad, out);
    b.set(0, out);
  });
}

Tensor dropout2d(const Tensor& x, double p, bool training) {
  if (graph::is_watched())
    return graph::call("dropout2d", {x}, {{"p", p}}, [&] { return dropout2d(x, p, training); });
  check_arguments("dropout2d", x, p);
  if (x.dim() != 4)
    fail("dropout2d", "input {} has {} dimensions, but [N, C, H, W] is expected", x.shape(), x.dim());
  if (!training || p == 0) return x;
  return x * dropout(ones({x.size(0), x.size(1), 1, 1}, {x.dtype(), x.device()}), p);
}

Tensor stochastic_depth(const Tensor& x, double p, StochasticDepthMode mode, bool training) {
  const bool by_row = mode == StochasticDepthMode::row;
  if (graph::is_watched())
    return graph::call("stochastic_depth", {x}, {{"p", p}, {"mode", std::string(by_row ? "row" : "batch")}},
                       [&] { return stochastic_depth(x, p, mode, training); });
  check_arguments("stochastic_depth", x, p);
  if (by_row && x.dim() == 0) fail("stochastic_depth", "input is [], but the mode row expects [N, ...]");
  if (!training || p == 0) return x;
  Shape shape = x.shape();
  std::fill(shape.begin() + (by_row ? 1 : 0), shape.end(), 1);
  return x * dropout(ones(shape, {x.dtype(), x.device()}), p);
}

}  // namespace wick
