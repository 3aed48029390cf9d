#include "wick/ops/cumsum.h"

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/autocast.h"
#include "wick/ops/kernels/cumsum.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

/// The result has the compute type of `x`.
Tensor running_sums(const Tensor& x, int64_t dim, bool from_the_end) {
  Tensor sums = copy_as(x, compute_dtype(x.dtype()), x.device());
  if (x.numel() <= 1 || x.size(dim) == 1) return sums;
  const int64_t n = x.size(dim);
  const int64_t inner = sums.strides()[dim];
  kernels<CumsumKernels>(x.device())
      .cumsum(view::strided(sums, {x.numel() / (n * inner), n, inner},
                            {n * inner, from_the_end ? -inner : inner, 1},
                            from_the_end ? (n - 1) * inner : 0));
  return sums;
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim) {
  if (graph::is_watched()) return graph::call("cumsum", {x}, {{"dim", dim}}, [&] { return cumsum(x, dim); });
  check_defined("cumsum", {"input", x});
  const int64_t d = wrap_dim("cumsum", dim, x.shape());
  const Tensor sums = running_sums(x, d, false);
  const bool is_rounded = is_floating(x.dtype()) && !is_autocast_enabled();
  return autograd::record("cumsum", is_rounded ? in_dtype(sums, x.dtype()) : sums, {x}, {},
                          [d](autograd::Backward& b) { b.set(0, running_sums(b.grad(), d, true)); });
}

}  // namespace wick
