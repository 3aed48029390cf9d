#include "wick/ops/softmax.h"

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/kernels/second_path.h"
#include "wick/ops/kernels/softmax.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

Tensor normalize(std::string_view name, bool log, const Tensor& x, int64_t dim) {
  if (graph::is_watched())
    return graph::call(name, {x}, {{"dim", dim}}, [&] { return normalize(name, log, x, dim); });
  check_floating(name, {"input", x});
  const int64_t d = wrap_dim(name, dim, x.shape());
  const int64_t length = x.dim() == 0 || x.numel() == 0 ? 1 : x.size(d);
  const Shape order = order_with_innermost(x, d);
  const Tensor y = allocate(x.shape(), order, x.dtype(), x.device());
  const auto& kernel = kernels_for<SoftmaxKernels>(x);
  kernel.forward(log, length, in_order(x, order), y);
  return autograd::record(name, y, {x}, {y}, [&kernel, log, length, order](autograd::Backward& b) {
    const Tensor& result = b.saved(0);
    const Tensor out = allocate(result.shape(), order, result.dtype(), result.device());
    kernel.backward(log, length, in_order(b.grad(), order), result, out);
    b.set(0, out);
  });
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) { return normalize("softmax", false, x, dim); }

Tensor log_softmax(const Tensor& x, int64_t dim) { return normalize("log_softmax", true, x, dim); }

}  // namespace wick
