#include "wick/ops/index.h"

#include <algorithm>
#include <optional>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/cumsum.h"
#include "wick/ops/kernels/index.h"
#include "wick/ops/reorder.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/existing_dim.h"
#include "wick/tensor/gpu.h"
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
    b.set(0,
          kernels<IndexKernels>(b.grad().device()).gather_gradient(shape, order, dim, b.saved(0), b.grad()));
  });
}

Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? x.reshape({1}) : x; }

/// Refuses an index of another rank than `other`, or larger than it in any dimension but `free_dim`.
void check_within(std::string_view op, const Tensor& index, Argument other, std::optional<int64_t> free_dim) {
  const auto& [name, tensor] = other;
  if (std::max<int64_t>(index.dim(), 1) != std::max<int64_t>(tensor.dim(), 1)) {
    fail(op, "index {} has {} dimensions, but {} {} expects {}", index.shape(), index.dim(), name,
         tensor.shape(), tensor.dim());
  }
  for (int64_t d = 0; d < index.dim(); ++d) {
    if (d == free_dim || index.size(d) <= (tensor.dim() == 0 ? 1 : tensor.size(d))) continue;
    fail(op, "index {} is larger than {} {} in dimension {}, but {}", index.shape(), name, tensor.shape(), d,
         free_dim ? fmt::format("may only be so in dimension {}", *free_dim) : "must fit in it");
  }
}

/// An index of at most one dimension, repeated without a copy along every dimension of `x` but `dim`.
Tensor for_all_slices(const Tensor& x, int64_t dim, const Tensor& index) {
  Shape shape = x.shape();
  Shape strides = shape;
  for (int64_t& stride : strides) stride = 0;
  shape[dim] = index.numel();
  strides[dim] = index.dim() == 0 ? 0 : index.strides()[0];
  return view::strided(index, shape, strides);
}

/// The slices of `x` along `dim` that `index` names.
Tensor pick_slices(std::string_view name, BadIndex::Source source, const Tensor& x, int64_t dim,
                   const Tensor& index) {
  return pick(name, source, x, dim, for_all_slices(x, dim, index));
}

/// `front`, followed by the sizes of `x` from dimension `first` on.
Shape followed_by(Shape front, const Tensor& x, int64_t first) {
  for (int64_t d = first; d < x.dim(); ++d) front.push_back(x.size(d));
  return front;
}

Tensor pick_rows(const Tensor& x, const Tensor& index) {
  const int64_t rows = x.size(existing_dim("index", x, 0));
  // An index that is out of range stays as it is, for the error.
  const Tensor places = where((index < 0) & (index >= -rows), index + rows, index);
  return pick_slices("index", BadIndex::Source::subscript, x, 0, flatten(places))
      .reshape(followed_by(index.shape(), x, 1));
}

/// Where a 1-D mask is true.
Tensor true_places(const Tensor& mask) {
  const TensorOptions options{.dtype = DType::int64, .device = mask.device()};
  if (mask.numel() == 0) return empty({0}, options);
  // Each true element sends its place to the slot of its rank, which counts from 1. The others send zeros.
  const Tensor ranks = cumsum(mask, 0);
  const Tensor slots = zeros({ranks[-1].item<int64_t>() + 1}, options);
  return scatter_add(slots, 0, ranks, arange(mask.numel(), options) * mask).slice(0, 1);
}

Tensor pick_masked(const Tensor& x, const Tensor& mask) {
  if (mask.dim() > x.dim() || !std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin()))
    fail("index", "the mask is {}, but must match the first dimensions of input {}", mask.shape(), x.shape());
  if (x.device().is_cuda() && cuda::is_recording_graph()) {
    fail("index",
         "the size of what the mask {} picks must be read from the GPU, but a captured step cannot do that: "
         "use "
         "where() or masked_fill()",
         mask.shape());
  }
  return pick_slices("index", BadIndex::Source::subscript,
                     x.reshape(followed_by({mask.numel()}, x, mask.dim())), 0,
                     true_places(flatten(mask)).to(x.device()));
}

std::string_view name_of(BadIndex::Source source) {
  switch (source) {
    case BadIndex::Source::gather: return "gather";
    case BadIndex::Source::index_select: return "index_select";
    case BadIndex::Source::subscript: return "index";
    case BadIndex::Source::scatter_add: return "scatter_add";
    case BadIndex::Source::embedding: return "embedding";
    case BadIndex::Source::cross_entropy: return "cross_entropy";
    case BadIndex::Source::nll_loss: break;
  }
  return "nll_loss";
}

}  // namespace

Tensor IndexKernels::gather_gradient(const Shape& shape, const Shape& order, int64_t dim, const Tensor& index,
                                     const Tensor& grad) const {
  const Tensor terms = in_dtype(grad, compute_dtype(grad.dtype()));
  Tensor sum = allocate(shape, order, terms.dtype(), terms.device()).zero_();
  scatter_add(sum, dim, index, terms);
  return sum;
}

void BadIndex::raise() const {
  if (source == Source::embedding)
    fail("embedding", "got the index {}, but a weight with {} rows expects 0 to {}", value, limit, limit - 1);
  if (source == Source::cross_entropy || source == Source::nll_loss) {
    fail(name_of(source), "target holds the label {}, but an input with {} classes expects 0 to {}", value,
         limit, limit - 1);
  }
  fail(name_of(source), "index {} is out of range for a dimension of size {}", value, limit);
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  if (graph::is_watched())
    return graph::call("gather", {x, index}, {{"dim", dim}}, [&] { return gather(x, dim, index); });
  check_index("gather", x, index);
  const int64_t d = wrap_dim("gather", dim, x.shape());
  check_within("gather", index, {"input", x}, d);
  const Tensor y = pick("gather", BadIndex::Source::gather, at_least_1d(x), d, at_least_1d(index));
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
  const Tensor y = pick_slices("index_select", BadIndex::Source::index_select, at_least_1d(x), d, index);
  return x.dim() == 0 ? y.reshape({}) : y;
}

Tensor reorder(const Tensor& x, int64_t dim, const Tensor& order, const Tensor& inverse) {
  constexpr std::string_view op = "index_select";
  if (graph::is_watched())
    return graph::call(op, {x, order}, {{"dim", dim}}, [&] { return reorder(x, dim, order, inverse); });
  const auto gathered = [dim](const Tensor& from, const Tensor& index) {
    Tensor y = allocate_like(from, from.dtype());
    kernels<IndexKernels>(y.device())
        .gather(BadIndex::Source::index_select, from, dim, for_all_slices(from, dim, index), y);
    return y;
  };
  return autograd::record(op, gathered(x, order), {x}, {inverse},
                          [gathered](autograd::Backward& b) { b.set(0, gathered(b.grad(), b.saved(0))); });
}

Tensor Tensor::operator[](const Tensor& index) const {
  if (graph::is_watched()) return graph::call("index", {*this, index}, {}, [&] { return (*this)[index]; });
  check_defined("index", {"index", index});
  // As in PyTorch, an index on the CPU serves any device.
  if (!index.device().is_cpu()) check_same_device("index", {{"input", *this}, {"index", index}});
  if (index.dtype() == DType::boolean) return pick_masked(*this, index);
  if (index.dtype() != DType::int64)
    fail("index", "index {} is {}, but int64 or bool is expected", index.shape(), index.dtype());
  return pick_rows(*this, index.to(device()));
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& src) {
  constexpr std::string_view op = "scatter_add";
  if (graph::is_watched())
    return graph::call(op, {x, index, src}, {{"dim", dim}}, [&] { return scatter_add(x, dim, index, src); });
  check_index(op, x, index);
  check_defined(op, {"src", src});
  check_same_device(op, {{"input", x}, {"src", src}});
  check_same_dtype(op, {{"input", x}, {"src", src}});
  const int64_t d = wrap_dim(op, dim, x.shape());
  check_within(op, index, {"input", x}, d);
  check_within(op, index, {"src", src}, std::nullopt);
  const Tensor places = at_least_1d(index);
  Tensor terms = at_least_1d(src);
  for (int64_t i = 0; i < places.dim(); ++i) {
    if (places.size(i) < terms.size(i)) terms = terms.slice(i, 0, places.size(i));
  }
  const Tensor sum = copy_as(x, compute_dtype(x.dtype()), x.device());
  kernels<IndexKernels>(x.device()).scatter_add(at_least_1d(sum), d, places, in_dtype(terms, sum.dtype()));
  return autograd::record(op, in_dtype(sum, x.dtype()), {x, terms}, {autograd::saved_for(terms, places)},
                          [d](autograd::Backward& b) {
                            b.set(0, b.grad());
                            if (b.needs(1)) b.set(1, gather(b.grad(), d, b.saved(0)));
                          });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  constexpr std::string_view op = "masked_fill";
  if (graph::is_watched())
    return graph::call(op, {x, mask, Operand(value)}, {}, [&] { return masked_fill(x, mask, value); });
  check_defined(op, {"mask", mask});
  check_same_device(op, {{"input", x}, {"mask", mask}});
  if (mask.dtype() != DType::boolean)
    fail(op, "mask {} is {}, but bool is expected", mask.shape(), mask.dtype());
  broadcast_shapes(op, x.shape(), mask.shape());
  check_fits(op, value, x.dtype());
  // The value must not widen the result's type.
  if (x.dtype() == DType::boolean) return where(mask, value.to<bool>(), x);
  return where(mask, is_floating(x.dtype()) ? value : Scalar(value.to<int64_t>()), x);
}

}  // namespace wick
