#include "wick/ops/attention.h"

#include <cmath>

#include "wick/autograd/engine.h"
#include "wick/graph/call.h"
#include "wick/ops/kernels/attention.h"
#include "wick/ops/precision.h"
#include "wick/ops/same_view.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/view.h"

namespace wick {
namespace {

constexpr std::string_view op = "scaled_dot_product_attention";

Shape leading_sizes(const Tensor& x) { return Shape(std::span(x.shape().begin(), x.shape().end() - 2)); }

Shape with_matrix(Shape heads, int64_t rows, int64_t columns) {
  heads.push_back(rows);
  heads.push_back(columns);
  return heads;
}

/// Returns the leading dimensions of the result.
Shape check_arguments(const Tensor& query, const Tensor& key, const Tensor& value,
                      const AttentionOptions& options) {
  for (const auto& [name, x] : {Argument{"query", query}, Argument{"key", key}, Argument{"value", value}}) {
    check_floating(op, {name, x});
    if (x.dim() < 2)
      fail(op, "{} {} has {} dimensions, but [..., length, features] is expected", name, x.shape(), x.dim());
  }
  const Tensor& mask = options.attn_mask;
  check_same_device(op, {{"query", query}, {"key", key}, {"value", value}, {"attn_mask", mask}});
  if (query.size(-1) == 0) fail(op, "query {} has no features, but at least 1 is expected", query.shape());
  if (query.size(-1) != key.size(-1)) {
    fail(op, "query {} has {} features, but key {} has {}", query.shape(), query.size(-1), key.shape(),
         key.size(-1));
  }
  if (key.size(-2) != value.size(-2)) {
    fail(op, "key {} has a length of {}, but value {} has {}", key.shape(), key.size(-2), value.shape(),
         value.size(-2));
  }
  if (!(options.dropout_p >= 0 && options.dropout_p <= 1))
    fail(op, "dropout_p is {}, but a probability from 0 to 1 is expected", options.dropout_p);
  if (options.scale && !std::isfinite(*options.scale))
    fail(op, "scale is {}, but a finite number is expected", *options.scale);

  const Shape heads = broadcast_shapes(op, broadcast_shapes(op, leading_sizes(query), leading_sizes(key)),
                                       leading_sizes(value));
  if (!mask.defined()) return heads;
  if (mask.dtype() != DType::boolean && !is_floating(mask.dtype()))
    fail(op, "attn_mask {} is {}, but bool or a floating type is expected", mask.shape(), mask.dtype());
  if (const Shape scores = with_matrix(heads, query.size(-2), key.size(-2));
      !broadcasts_to(mask.shape(), scores))
    fail(op, "attn_mask is {}, but must broadcast to the scores, which are {}", mask.shape(), scores);
  return heads;
}

Tensor for_each_head(const Tensor& x, const Shape& heads) {
  return leading_sizes(x) == heads ? x : x.expand(with_matrix(heads, x.size(-2), x.size(-1)));
}

/// A floating mask is never rounded to bfloat16, since the scores that it is added to are not.
Tensor mask_for(const Tensor& mask, const Tensor& query) {
  if (!mask.defined()) return mask;
  Shape shape = mask.shape();
  while (shape.size() < query.dim()) shape.insert(0, 1);
  return (is_floating(mask.dtype()) ? mask.to(compute_dtype(query.dtype())) : mask).reshape(shape);
}

bool has_no_terms(const Attention& attention, const Tensor& out) {
  return out.numel() == 0 || attention.keys() == 0;
}

/// If the query, the key and the value are the thirds of one projection [..., L, 3, heads, E], this is room
/// for their gradients that lies alike, as [3, ..., heads, L, E]. The op that cut them then has nothing to
/// join.
Tensor packed_gradient(const autograd::Backward& b) {
  const Tensor& query = b.saved(0);
  if (query.dim() < 3 || query.dim() == max_rank) return {};
  Shape shape = query.shape();
  shape.insert(0, 3);
  Shape order = merged_heads_order(query.dim());
  for (int64_t& dim : order) ++dim;
  order.insert(order.size() - 2, 0);
  const Tensor projection = view::strided(query, shape, dense_strides(shape, order));
  for (int input = 0; input < 3; ++input) {
    if (!b.needs(input) || !is_same_view(b.saved(input), view::select(projection, 0, input))) return {};
  }
  return allocate(shape, order, query.dtype(), query.device());
}

void attention_backward(const Attention& attention, autograd::Backward& b) {
  const Tensor packed = packed_gradient(b);
  const auto gradient = [&](int input, const Shape& order) {
    if (!b.needs(input)) return Tensor();
    const Tensor& x = b.saved(input);
    Tensor result = packed.defined() && input < 3 ? view::select(packed, 0, input)
                                                  : allocate(x.shape(), order, x.dtype(), x.device());
    b.set(input, result);
    return has_no_terms(attention, b.grad()) ? result.zero_() : result;
  };
  const int64_t rank = attention.query.dim();
  const Shape order = merged_heads_order(rank);
  const AttentionGradients gradients{gradient(0, order), gradient(1, order), gradient(2, order),
                                     gradient(3, dim_order(MemoryFormat::contiguous, rank))};
  if (has_no_terms(attention, b.grad())) return;
  kernels<AttentionKernels>(b.grad().device())
      .backward(attention, {b.saved(5), b.saved(6)}, b.grad(), gradients);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (graph::is_watched()) {
    graph::Attributes attributes{{"dropout_p", options.dropout_p}, {"is_causal", options.is_causal}};
    if (options.scale) attributes["scale"] = *options.scale;
    return graph::call(op, {query, key, value, options.attn_mask}, attributes,
                       [&] { return scaled_dot_product_attention(query, key, value, options); });
  }
  const Shape heads = check_arguments(query, key, value, options);
  const AutocastRounding rounded({query, key, value});
  const Tensor q = for_each_head(rounded(query), heads);
  const Tensor k = for_each_head(rounded(key), heads);
  const Tensor v = for_each_head(rounded(value), heads);
  check_same_dtype(op, {{"query", q}, {"key", k}, {"value", v}});
  const Tensor mask = mask_for(options.attn_mask, q);

  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.size(-1))));
  const bool is_causal = options.is_causal;
  const WeightDropout dropout{{options.dropout_p, random_rank()}, k.size(-2)};
  const Tensor random_key = options.dropout_p > 0 ? next_random_key(q.device()) : Tensor();
  const Attention attention{q, k, v, mask, scale, is_causal, dropout, random_key};

  const Tensor out = allocate(with_matrix(heads, q.size(-2), v.size(-1)), merged_heads_order(q.dim()),
                              q.dtype(), q.device());
  AttentionSaved saved;
  if (has_no_terms(attention, out)) {
    out.zero_();
  } else {
    saved = kernels<AttentionKernels>(q.device()).forward(attention, out);
  }
  return autograd::record(
      op, out, {q, k, v, mask}, {q, k, v, mask, random_key, saved.normalizers, saved.out},
      [scale, is_causal, dropout](autograd::Backward& b) {
        attention_backward(
            {b.saved(0), b.saved(1), b.saved(2), b.saved(3), scale, is_causal, dropout, b.saved(4)}, b);
      });
}

}  // namespace wick
