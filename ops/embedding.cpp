#include "wick/ops/embedding.h"

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/kernels/index.h"
#include "wick/tensor/check.h"
#include "wick/tensor/element_types.h"
#include "wick/tensor/layout.h"

namespace wick {
namespace {

constexpr std::string_view op = "embedding";

void check_arguments(const Tensor& indices, const Tensor& weight, std::optional<int64_t> padding_idx) {
  check_defined(op, {"indices", indices});
  if (indices.dtype() != DType::int64)
    fail(op, "indices {} are {}, but int64 is expected", indices.shape(), indices.dtype());
  check_floating(op, {"weight", weight});
  check_same_device(op, {{"indices", indices}, {"weight", weight}});
  if (weight.dim() != 2) fail(op, "weight is {}, but [rows, features] is expected", weight.shape());
  const int64_t rows = weight.size(0);
  if (padding_idx && (*padding_idx < -rows || *padding_idx >= rows))
    fail(op, "padding_idx is {}, but weight {} expects {} to {}", *padding_idx, weight.shape(), -rows,
         rows - 1);
}

/// `column` [count, 1] names a row of the weight for each row of the result.
void backward(autograd::Backward& b, const Tensor& column, const Shape& table,
              std::optional<int64_t> padding) {
  const Shape shape{column.size(0), table[1]};
  Tensor grad = in_dtype(view::reshape(b.grad(), shape), compute_dtype(b.grad().dtype()));
  if (padding) grad = where(column == *padding, 0, grad);
  // A table's gradient is large and mostly zero, so it pays to add to one that is there already.
  const bool is_rounded = grad.dtype() != b.grad().dtype();
  const GradOut out =
      is_rounded ? GradOut{allocate(table, grad.dtype(), grad.device())} : autograd::gradient_out(b, 1);
  if (!out.accumulate) out.tensor.zero_();
  kernels<IndexKernels>(grad.device()).scatter_add(out.tensor, 0, view::expand(column, shape), grad);
  if (is_rounded) b.set(1, out.tensor);
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  if (graph::is_watched()) {
    graph::Attributes attributes;
    if (options.padding_idx) attributes["padding_idx"] = *options.padding_idx;
    return graph::call(op, {indices, weight}, attributes,
                       [&] { return embedding(indices, weight, options); });
  }
  check_arguments(indices, weight, options.padding_idx);
  std::optional<int64_t> padding = options.padding_idx;
  if (padding && *padding < 0) *padding += weight.size(0);
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));

  const Tensor column = view::reshape(indices, {indices.numel(), 1});
  const Tensor y = allocate({indices.numel(), weight.size(1)}, weight.dtype(), weight.device());
  kernels<IndexKernels>(y.device())
      .gather(BadIndex::Source::embedding, weight, 0, view::expand(column, y.shape()), y);
  return autograd::record(
      op, view::reshape(y, shape), {indices, weight}, {column},
      [table = weight.shape(), padding](autograd::Backward& b) { backward(b, b.saved(0), table, padding); });
}

}  // namespace wick
