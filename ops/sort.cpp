#include "wick/ops/sort.h"

#include "wick/graph/call.h"
#include "wick/ops/index.h"
#include "wick/ops/kernels/sort.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {

ValuesAndIndices sort(const Tensor& x, SortOptions options) {
  if (graph::is_watched())
    return graph::call("sort", {x}, {{"dim", options.dim}, {"descending", options.descending}},
                       [&] { return sort(x, options); });
  check_defined("sort", {"input", x});
  const int64_t d = wrap_dim("sort", options.dim, x.shape());
  const Shape order = order_with_innermost(x, d);
  const Tensor indices = allocate(x.shape(), order, DType::int64, x.device());
  if (x.numel() > 0) {
    const int64_t n = x.dim() == 0 ? 1 : x.size(d);
    const Tensor rows = in_order(in_dtype(x, compute_dtype(x.dtype())), order);
    kernels<SortKernels>(x.device())
        .argsort(view::strided(rows, {x.numel() / n, n}, {n, 1}), options.descending, indices);
  }
  return {gather(x, d, indices), indices};
}

}  // namespace wick
