#include "wick/ops/dropout.h"

#include "wick/autograd/engine.h"
#include "wick/ops/kernels/dropout.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/trace.h"

namespace wick {

Tensor dropout(const Tensor& x, double p, bool training) {
  check_floating("dropout", {"input", x});
  if (!(p >= 0 && p <= 1)) fail("dropout", "p is {}, but a probability from 0 to 1 is expected", p);
  if (!training || p == 0) return x;
  const trace::Span span("dropout");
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

}  // namespace wick
