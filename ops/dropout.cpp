#include "wick/ops/dropout.h"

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

}  // namespace

Tensor dropout(const Tensor& x, double p, bool training) {
  if (graph::is_watched())
    return graph::call("dropout", {x}, {{"p", p}}, [&] { return dropout(x, p, training); });
  check_arguments("dropout", x, p);
  if (!training || p == 0) return x;
  // The mask goes by place in memory, so the order is fixed: the one that such tensors usually have anyway.
  const Shape order =
      dim_order(x.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::contiguous, x.dim());
  const DropoutRule rule(p, random_rank());
  const Tensor key = next_random_key(x.device());
  const Tensor y = allocate(x.shape(), order, x.dtype(), x.device());
  kernels<DropoutKernels>(x.device()).apply(rule, key, in_order(x, order), y);
  return autograd::record("dropout", y, {x}, {key}, [rule, order](autograd::Backward& b) {
    const Tensor grad = autograd::take_gradient(b, order);
    const Tensor out = autograd::reuse_or_allocate(grad);
    kernels<DropoutKernels>(grad.device()).apply(rule, b.saved(0), grad, out);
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

}  // namespace wick
