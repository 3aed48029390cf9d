#include "wick/ops/index.h"

#include "wick/autograd/function.h"
#include "wick/graph/call.h"
#include "wick/ops/kernels/index.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

void check_index(std::string_view op, const Tensor& x, const Tensor& index) {
  check_defined(op, {"index", index});
  check_same_device(op, {{"input", x}, {"index", index}});
  if (index.dtype() != DType::int64)
    fail(op, "index {} is {}, but int64 is expected", index.shape(), index.dtype());
}

Tensor pick(std::string_view name, BadIndex::Source source, const Tensor& x, int64_t dim,
            const Tensor& index) {
  const Shape order = dim_order(x);
  const Tensor y = allocate(index.shape(), order, x.dtype(), x.device());
  kernels<IndexKernels>(x.device()).gather(source, x, dim, index, y);
  return autograd::record(name, y, {x}, {index}, [dim, order, shape = x.shape()](autograd::Backward& b) {
    const Tensor grad = in_dtype(b.grad(), compute_dtype(b.grad().dtype()));
    const Tensor sum = allocate(shape, order, grad.dtype(), grad.device()).zero_();
    kernels<IndexKernels>(grad.device()).scatter_add(sum, dim, b.saved(0), grad);
    b.set(0, sum);
  });
}

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? x.reshape({1}) : x; }

}  // namespace

void BadIndex::raise() const {
  if (source == Source::embedding)
    fail("embedding", "got the index {}, but a weight with {} rows expects 0 to {}", value, limit, limit - 1);
  if (source == Source::gather || source == Source::index_select) {
    fail(source == Source::gather ? "gather" : "index_select",
         "index {} is out of range for a dimension of size {}", value, limit);
  }
  fail(source == Source::cross_entropy ? "cross_entropy" : "nll_loss",
       "target holds the label {}, but an input with {} classes expects 0 to {}", value, limit, limit - 1);
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  if (graph::is_watched())
    return graph::call("gather", {x, index}, {{"dim", dim}}, [&] { return gather(x, dim, index); });
  check_index("gather", x, index);
  const int64_t d = wrap_dim("gather", dim, x.shape());
  const Tensor source = at_least_1d(x);
  const Tensor places = at_least_1d(index);
  if (places.dim() != source.dim()) {
    fail("gather", "index {} has {} dimensions, but input {} expects {}", index.shape(), index.dim(),
         x.shape(), x.dim());
  }
  for (int64_t i = 0; i < source.dim(); ++i) {
    if (i != d && places.size(i) > source.size(i)) {
      fail("gather", "index {} is larger than input {} in dimension {}, but may only be so in dimension {}",
           index.shape(), x.shape(), i, d);
    }
  }
  const Tensor y = pick("gather", BadIndex::Source::gather, source, d, places);
  return index.dim() == 0 ? y.reshape({}) : y;
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  if (graph::is_watched())
    return graph::call("index_select", {x, index}, {{"dim", dim}},
                       [&] { return index_select(x, dim, index); });
  check_index("index_select", x, index);
  const int64_t d = wrap_dim("index_select", dim, x.shape());
  if (index.dim() > 1)
    fail("index_select", "index {} has {} dimensions, but 1 is expected", index.shape(), index.dim());
  if (x.dim() == 0 && index.numel() != 1) {
    fail("index_select", "index {} has {} elements, but input [] expects 1", index.shape(), index.numel());
  }
  // The index repeats, without a copy, along every other dimension.
  const Tensor source = at_least_1d(x);
  Shape shape = source.shape();
  Shape strides = shape;
  for (int64_t& stride : strides) stride = 0;
  shape[d] = index.numel();
  strides[d] = index.dim() == 0 ? 0 : index.strides()[0];
  const Tensor y =
      pick("index_select", BadIndex::Source::index_select, source, d, view::strided(index, shape, strides));
  return x.dim() == 0 ? y.reshape({}) : y;
}

}  // namespace wick
