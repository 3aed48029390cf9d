// Tensor's reductions.
#include "wick/ops/kernels/reduce.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/index.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

using autograd::Backward;

/// A tensor as the kernels take it, and the shapes of what they leave.
class Fold {
 public:
  /// The input is only copied if the reduced dimensions are not adjacent in memory.
  Fold(const Tensor& x, const DimMask& reduced) : kept_(x.shape()), order_(dim_order(x)) {
    if (!are_adjacent(x.shape(), reduced)) {
      const Shape place = view::inverse_permutation(order_);
      std::ranges::sort(order_, {}, [&](int64_t d) { return std::pair(reduced[d], place[d]); });
    }
    Shape folded{1, 1, 1};
    bool past_reduced = false;
    for (const int64_t d : order_) {
      past_reduced = past_reduced || (reduced[d] && kept_[d] != 1);
      folded[reduced[d] ? 1 : past_reduced ? 2 : 0] *= kept_[d];
    }
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (reduced[d]) {
        kept_[d] = 1;
      } else {
        dropped_.push_back(kept_[d]);
      }
    }
    input_ = view::strided(in_order(x, order_), folded, {folded[1] * folded[2], folded[2], 1});
  }

  const Tensor& input() const { return input_; }
  int64_t count() const { return input_.size(1); }
  /// With sizes of 1 in the reduced dimensions.
  const Shape& kept_shape() const { return kept_; }
  Tensor allocate_result(DType dtype) const { return allocate(kept_, order_, dtype, input_.device()); }
  Tensor shaped(const Tensor& result, bool keepdim) const {
    return keepdim ? result : view::reshape(result, dropped_);
  }

 private:
  bool are_adjacent(const Shape& shape, const DimMask& reduced) const {
    int runs = 0;
    bool in_run = false;
    for (const int64_t d : order_) {
      if (shape[d] == 1) continue;
      runs += reduced[d] && !in_run ? 1 : 0;
      in_run = reduced[d];
    }
    return runs <= 1;
  }

  Shape kept_;
  Shape dropped_;
  Shape order_;
  Tensor input_;
};

Tensor add_up(std::string_view name, const Tensor& x, const Dims& dims, bool keepdim, bool average) {
  if (graph::is_watched())
    return graph::call(name, {x}, {{"dims", Shape(dims)}, {"keepdim", keepdim}},
                       [&] { return add_up(name, x, dims, keepdim, average); });
  const Fold fold(x, wrap_dims(name, dims, x.shape()));
  const double divisor = average ? static_cast<double>(fold.count()) : 1;
  const Tensor out = fold.allocate_result(is_floating(x.dtype()) ? x.dtype() : DType::int64);
  kernels<ReduceKernels>(x.device()).sum(fold.input(), divisor, out);
  return autograd::record(name, fold.shaped(out, keepdim), {x}, {},
                          [divisor, kept = fold.kept_shape(), shape = x.shape()](Backward& b) {
                            const Tensor grad = view::reshape(b.grad(), kept);
                            b.set(0, view::expand(divisor == 1 ? grad : grad / divisor, shape));
                          });
}

/// Outside the graph.
ValuesAndIndices find_extremes(std::string_view name, const Tensor& x, const Dims& dims, bool largest,
                               bool keepdim) {
  const Fold fold(x, wrap_dims(name, dims, x.shape()));
  if (fold.count() == 0)
    fail(name, "input {} has no elements to choose from, but at least 1 is expected", x.shape());
  const Tensor values = fold.allocate_result(x.dtype());
  const Tensor indices = fold.allocate_result(DType::int64);
  kernels<ReduceKernels>(x.device()).extreme(fold.input(), largest, values, indices);
  return {fold.shaped(values, keepdim), fold.shaped(indices, keepdim)};
}

/// As in PyTorch, equal extremes share the gradient here, while along a dimension the first takes it all.
Tensor overall_extreme(std::string_view name, const Tensor& x, bool largest) {
  if (graph::is_watched())
    return graph::call(name, {x}, {}, [&] { return overall_extreme(name, x, largest); });
  const Tensor value = find_extremes(name, x, {}, largest, false).values;
  return autograd::record(name, value, {x}, {x, value}, [](Backward& b) {
    const Tensor chosen = (b.saved(0) == b.saved(1)) | isnan(b.saved(0));
    b.set(0, where(chosen, b.grad() / chosen.sum(), 0));
  });
}

ValuesAndIndices extremes_along(std::string_view name, const Tensor& x, int64_t dim, bool largest,
                                bool keepdim) {
  if (graph::is_watched())
    return graph::call(name, {x}, {{"dim", dim}, {"keepdim", keepdim}},
                       [&] { return extremes_along(name, x, dim, largest, keepdim); });
  if (!autograd::is_tracked(x)) return find_extremes(name, x, dim, largest, keepdim);
  const Tensor indices = find_extremes(name, x, dim, largest, true).indices;
  const Tensor values = gather(x, dim, indices);
  if (keepdim) return {values, indices};
  return {values.squeeze(dim), indices.squeeze(dim)};
}

Tensor flat_index_of_extreme(std::string_view name, const Tensor& x, bool largest) {
  if (graph::is_watched())
    return graph::call(name, {x}, {}, [&] { return flat_index_of_extreme(name, x, largest); });
  return find_extremes(name, flatten(x.detach()), {}, largest, false).indices;
}

}  // namespace

Tensor Tensor::sum(const Dims& dims, ReduceOptions options) const {
  return add_up("sum", *this, dims, options.keepdim, false);
}

Tensor Tensor::mean(const Dims& dims, ReduceOptions options) const {
  check_floating("mean", {"input", *this});
  return add_up("mean", *this, dims, options.keepdim, true);
}

Tensor Tensor::var(const Dims& dims, VarOptions options) const {
  if (graph::is_watched())
    return graph::call(
        "var", {*this},
        {{"dims", Shape(dims)}, {"correction", options.correction}, {"keepdim", options.keepdim}},
        [&] { return var(dims, options); });
  check_floating("var", {"input", *this});
  const DimMask reduced = wrap_dims("var", dims, shape());
  double count = 1;
  for (int64_t d = 0; d < dim(); ++d) count *= reduced[d] ? static_cast<double>(shape()[d]) : 1;
  // The deviations sum to 0, so no gradient flows through the mean.
  const Tensor x = to(compute_dtype(dtype()));
  const Tensor squares = pow(x - x.detach().mean(dims, {.keepdim = true}), 2);
  return (squares.sum(dims, {options.keepdim}) / std::max(count - options.correction, 0.0)).to(dtype());
}

Tensor Tensor::max() const { return overall_extreme("max", *this, true); }
Tensor Tensor::min() const { return overall_extreme("min", *this, false); }

ValuesAndIndices Tensor::max(int64_t dim, ReduceOptions options) const {
  return extremes_along("max", *this, dim, true, options.keepdim);
}

ValuesAndIndices Tensor::min(int64_t dim, ReduceOptions options) const {
  return extremes_along("min", *this, dim, false, options.keepdim);
}

Tensor Tensor::argmax() const { return flat_index_of_extreme("argmax", *this, true); }
Tensor Tensor::argmin() const { return flat_index_of_extreme("argmin", *this, false); }

Tensor Tensor::argmax(int64_t dim, ReduceOptions options) const {
  if (graph::is_watched())
    return graph::call("argmax", {*this}, {{"dim", dim}, {"keepdim", options.keepdim}},
                       [&] { return argmax(dim, options); });
  return find_extremes("argmax", *this, dim, true, options.keepdim).indices;
}

Tensor Tensor::argmin(int64_t dim, ReduceOptions options) const {
  if (graph::is_watched())
    return graph::call("argmin", {*this}, {{"dim", dim}, {"keepdim", options.keepdim}},
                       [&] { return argmin(dim, options); });
  return find_extremes("argmin", *this, dim, false, options.keepdim).indices;
}

ValuesAndIndices Tensor::topk(int64_t k, TopkOptions options) const {
  if (graph::is_watched())
    return graph::call("topk", {*this}, {{"k", k}, {"dim", options.dim}, {"largest", options.largest}},
                       [&] { return topk(k, options); });
  const int64_t d = wrap_dim("topk", options.dim, shape());
  const int64_t length = dim() == 0 ? 1 : size(d);
  if (k < 0 || k > length)
    fail("topk", "k is {}, but dimension {} of input {} expects 0 to {}", k, d, shape(), length);
  Shape picked = shape();
  if (dim() > 0) picked[d] = k;
  const Shape order = order_with_innermost(*this, d);
  const Tensor indices = allocate(picked, order, DType::int64, device());
  if (k > 0 && numel() > 0) {
    const Tensor rows = view::strided(in_order(*this, order), {numel() / length, length, 1}, {length, 1, 1});
    kernels<ReduceKernels>(device()).topk(rows, k, options.largest, indices);
  } else if (dim() == 0) {
    indices.zero_();
  }
  return {gather(*this, d, indices), indices};
}

}  // namespace wick
