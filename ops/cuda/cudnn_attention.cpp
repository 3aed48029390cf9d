// cuDNN finds attention in a graph by its pattern, so the operations, their order and their types are the
// ones that it looks for, also where one changes nothing.
#include "wick/ops/cuda/cudnn_attention.h"

#include <algorithm>

#include "wick/ops/cuda/cudnn_graph.h"
#include "wick/tensor/view.h"

namespace wick::cuda {
namespace {

/// Up to 9.15 the backward pass needs a padding mask unless the keys are a multiple of 128.
constexpr size_t oldest_release = 91600;

bool is_served(const Attention& attention) {
  const int64_t features = attention.query.size(-1);
  return attention.query.dtype() == DType::bfloat16 && !attention.mask.defined() && !attention.is_causal &&
         !attention.random_key.defined() && !settings().deterministic && attention.scale > 0 &&
         features % 8 == 0 && features <= 128 && attention.value.size(-1) == features &&
         attention.queries() > 1 && attention.keys() > 1 &&
         // A grid has the heads in a dimension of this size, and offsets may be 32 bits wide.
         attention.heads().numel() <= UINT16_MAX &&
         std::max(attention.query.numel(), attention.key.numel()) <= INT32_MAX / 8 &&
         cudnnGetVersion() >= oldest_release;
}

/// [batch, heads, length, features]. cuDNN moves 16 bytes at a time without checking, so it is a copy unless
/// all rows are aligned. A tensor in merged_heads_order(), or a third of a packed one, is never copied.
Tensor as_heads(const Tensor& x) {
  const int64_t heads = x.dim() > 2 ? x.size(-3) : 1;
  const Tensor four = view::reshape(x, {-1, heads, x.size(-2), x.size(-1)});
  const Shape order = merged_heads_order(4);
  const Shape dense = dense_strides(four.shape(), order);
  Shape strides = four.strides();
  // A dimension of size 1 may have any stride, but cuDNN looks at it.
  if (heads == 1) strides[1] = four.size(3);
  if (four.size(0) == 1) strides[0] = std::max(strides[1] * heads, strides[2] * four.size(2));
  const auto is_aligned = [&](int64_t stride) {
    return stride > 0 && stride * element_size(x.dtype()) % graph_alignment == 0;
  };
  if (strides[3] == 1 && std::all_of(strides.begin(), strides.end() - 1, is_aligned) &&
      alignment_of(four, graph_alignment) == graph_alignment)
    return view::strided(four, four.shape(), strides);
  Tensor copy = allocate(four.shape(), order, x.dtype(), x.device());
  copy_into(copy, four);
  return view::strided(copy, copy.shape(), dense);
}

Tensor transposed(const Tensor& x) { return view::transpose(x, 2, 3); }

Shape with_last(Shape shape, int64_t size) {
  shape[-1] = size;
  return shape;
}

using Operands = std::vector<Tensor>;

/// The operands are the query, the transposed key, the value, the result and the log-sum-exp.
GraphBuilder forward_graph(const Operands& operands) {
  GraphBuilder g;
  const auto operand = [&](int64_t i) { return GraphBuilder::operand(i, operands[i]); };
  const GraphTensor scale = GraphBuilder::number(std::ssize(operands));
  const Shape column = operands[4].shape();
  const Shape square = with_last(column, operands[1].size(3));

  const GraphTensor products = g.matmul(operand(0), operand(1), g.temporary(square));
  const GraphTensor scores = g.binary(CUDNN_POINTWISE_MUL, products, scale, g.temporary(square));
  const GraphTensor maximum = g.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, g.temporary(column));
  const GraphTensor shifted = g.binary(CUDNN_POINTWISE_SUB, scores, maximum, g.temporary(square));
  const GraphTensor powers = g.unary(CUDNN_POINTWISE_EXP, shifted, g.temporary(square));
  const GraphTensor sum = g.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, g.temporary(column));
  const GraphTensor log_sum = g.unary(CUDNN_POINTWISE_LOG, sum, g.temporary(column));
  g.binary(CUDNN_POINTWISE_ADD, maximum, log_sum, operand(4));
  const GraphTensor weights =
      g.binary(CUDNN_POINTWISE_DIV, powers, sum, g.temporary(square, DType::bfloat16));
  g.matmul(weights, operand(2), operand(3));
  return g;
}

/// The operands are those of the forward pass but with the value transposed, the gradients of the result, the
/// query, the key and the value, and float32 room for each query's mean and for the query's gradient.
GraphBuilder backward_graph(const Operands& operands) {
  GraphBuilder g;
  const auto operand = [&](int64_t i) { return GraphBuilder::operand(i, operands[i]); };
  const GraphTensor query = operand(0);
  const GraphTensor key = operand(1);
  const GraphTensor d_out = operand(5);
  const GraphTensor scale = GraphBuilder::number(std::ssize(operands));
  const GraphTensor one = GraphBuilder::number(std::ssize(operands) + 1);
  const Shape column = operands[4].shape();
  const Shape square = with_last(column, key.shape[3]);
  const auto transposed_square = [&](const GraphTensor& x) {
    const Shape shape{square[0], square[1], square[3], square[2]};
    return g.reshape(x, g.temporary(shape, DType::bfloat16, dense_strides(shape, {0, 1, 3, 2})));
  };

  const GraphTensor terms = g.binary(CUDNN_POINTWISE_MUL, d_out, operand(3), g.temporary(d_out.shape));
  const GraphTensor total = g.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, g.temporary(column));
  const GraphTensor mean = g.binary(CUDNN_POINTWISE_MUL, total, one, operand(9));

  const GraphTensor products = g.matmul(query, key, g.temporary(square));
  const GraphTensor scores = g.binary(CUDNN_POINTWISE_MUL, products, scale, g.temporary(square));
  const GraphTensor shifted = g.binary(CUDNN_POINTWISE_SUB, scores, operand(4), g.temporary(square));
  const GraphTensor weights = g.unary(CUDNN_POINTWISE_EXP, shifted, g.temporary(square));
  g.matmul(transposed_square(weights), d_out, operand(8));

  const GraphTensor d_weights = g.matmul(d_out, operand(2), g.temporary(square));
  const GraphTensor centred = g.binary(CUDNN_POINTWISE_SUB, d_weights, mean, g.temporary(square));
  const GraphTensor d_scores = g.binary(CUDNN_POINTWISE_MUL, centred, weights, g.temporary(square));
  const GraphTensor d_products = g.binary(CUDNN_POINTWISE_MUL, d_scores, scale, g.temporary(square));
  g.matmul(transposed_square(d_products), query, operand(7));

  const Tensor by_rows = transposed(operands[1]);
  const GraphTensor key_rows =
      g.reshape(key, g.temporary(by_rows.shape(), DType::float32, by_rows.strides()));
  g.unary(CUDNN_POINTWISE_IDENTITY, g.matmul(d_products, key_rows, operand(10)), operand(6));
  return g;
}

/// By the sizes and strides of the operands. A problem that cuDNN has turned down has an empty entry.
struct Plans : std::map<std::vector<int64_t>, std::optional<GraphPlan>> {};

/// Returns whether cuDNN has taken the work.
bool run(const char* name, GraphBuilder (*build)(const Operands&), const Operands& operands,
         std::vector<float> numbers) {
  std::vector<int64_t> layouts;
  std::vector<void*> addresses;
  for (const Tensor& x : operands) {
    layouts.insert(layouts.end(), x.shape().begin(), x.shape().end());
    layouts.insert(layouts.end(), x.strides().begin(), x.strides().end());
    addresses.push_back(borrow_address(x));
  }
  for (float& number : numbers) addresses.push_back(&number);

  const Device device = operands.front().device();
  const Cudnn cudnn(name, device);
  const PerDevice<Plans> plans(name, device);
  if (!plans->contains(layouts)) plans->emplace(layouts, build(operands).plan(cudnn));
  std::optional<GraphPlan>& plan = plans->at(layouts);
  if (!plan) return false;
  const cudnnStatus_t status = plan->run(cudnn, device, addresses);
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    plan.reset();
    return false;
  }
  check(status, "scaled_dot_product_attention");
  return true;
}

}  // namespace

Tensor fused_attention(const Attention& attention, const Tensor& out) {
  if (!is_served(attention)) return {};
  const Tensor result = as_heads(out);
  const Tensor log_sums = allocate(with_last(result.shape(), 1), DType::float32, out.device());
  const Operands operands{as_heads(attention.query), transposed(as_heads(attention.key)),
                          as_heads(attention.value), result, log_sums};
  return run("cudnn_attention", forward_graph, operands, {static_cast<float>(attention.scale)}) ? log_sums
                                                                                                : Tensor();
}

bool fused_attention_backward(const Attention& attention, const Tensor& out, const Tensor& log_sums,
                              const Tensor& grad, const AttentionGradients& gradients) {
  if (!is_served(attention)) return false;
  const Shape order = merged_heads_order(out.dim());
  // cuDNN writes all three gradients.
  const auto room = [&](const Tensor& wanted, const Tensor& x) {
    return as_heads(wanted.defined() ? wanted : allocate(x.shape(), order, x.dtype(), x.device()));
  };
  const Tensor query = as_heads(attention.query);
  const Operands operands{query,
                          transposed(as_heads(attention.key)),
                          transposed(as_heads(attention.value)),
                          as_heads(out),
                          log_sums,
                          as_heads(in_order(grad, order)),
                          room(gradients.query, attention.query),
                          room(gradients.key, attention.key),
                          room(gradients.value, attention.value),
                          allocate(log_sums.shape(), DType::float32, out.device()),
                          allocate(query.shape(), DType::float32, out.device())};
  return run("cudnn_attention_backward", backward_graph, operands, {static_cast<float>(attention.scale), 1});
}

}  // namespace wick::cuda
