#include "wick/nn/attention.h"

#include <algorithm>
#include <cmath>

#include "wick/nn/init.h"
#include "wick/nn/layer_call.h"
#include "wick/nn/repr.h"
#include "wick/ops/attention.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/cumsum.h"
#include "wick/ops/matmul.h"
#include "wick/ops/softmax.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/impl.h"

namespace wick::nn {
namespace {

constexpr std::string_view op = "MultiheadAttention";
constexpr std::array<std::string_view, 3> input_names{"query", "key", "value"};
constexpr std::array weight_names{"q_proj_weight", "k_proj_weight", "v_proj_weight"};

void check_mask(const Argument& mask, const Tensor& query, const std::vector<Shape>& shapes) {
  const auto& [name, x] = mask;
  check_same_device(op, {{"query", query}, mask});
  if (x.dtype() != DType::boolean && !is_floating(x.dtype()))
    fail(op, "{} {} is {}, but bool or a floating type is expected", name, x.shape(), x.dtype());
  if (std::ranges::count(shapes, x.shape()) > 0) return;
  fail(op, "{} is {}, but {}{} is expected", name, x.shape(), shapes.front(),
       shapes.size() > 1 ? " or " + to_string(shapes.back()) : "");
}

/// Both masks as one that broadcasts to [B, heads, L, S], or nothing. If it is bool, it is true where a key
/// is hidden.
Tensor merged(const AttentionMasks& masks, const Tensor& query, const Tensor& key, bool is_batched) {
  const int64_t batch = query.size(0);
  const int64_t heads = query.size(1);
  const int64_t queries = query.size(2);
  const int64_t keys = key.size(2);
  Tensor padding = masks.key_padding_mask;
  if (padding.defined()) {
    check_mask({"key_padding_mask", padding}, query, {is_batched ? Shape{batch, keys} : Shape{keys}});
    padding = padding.reshape({batch, 1, 1, keys});
  }
  Tensor mask = masks.attn_mask;
  if (!mask.defined()) return padding;
  check_mask({"attn_mask", mask}, query, {{queries, keys}, {batch * heads, queries, keys}});
  if (mask.dim() == 3) mask = mask.reshape({batch, heads, queries, keys});
  if (!padding.defined()) return mask;
  if (is_floating(mask.dtype()))
    return is_floating(padding.dtype()) ? mask + padding : where(padding, -INFINITY, mask);
  return is_floating(padding.dtype()) ? where(mask, -INFINITY, padding) : mask | padding;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       MultiheadAttentionOptions options)
    : num_heads_(num_heads),
      features_{embed_dim, options.kdim.value_or(embed_dim), options.vdim.value_or(embed_dim)},
      options_(options) {
  if (embed_dim < 1 || num_heads < 1)
    fail(op, "embed_dim is {} and num_heads is {}, but both must be positive", embed_dim, num_heads);
  if (embed_dim % num_heads != 0)
    fail(op, "embed_dim is {}, but must be a multiple of num_heads, which is {}", embed_dim, num_heads);
  if (features_[1] < 1 || features_[2] < 1)
    fail(op, "kdim is {} and vdim is {}, but both must be positive", features_[1], features_[2]);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail(op, "dropout is {}, but must be in [0, 1]", options.dropout);

  if (features_[1] == embed_dim && features_[2] == embed_dim) {
    in_proj_weight_ =
        add_parameter("in_proj_weight", init::xavier_uniform_(empty({3 * embed_dim, embed_dim})));
  } else {
    for (size_t i = 0; i < features_.size(); ++i) {
      separate_weights_.push_back(
          add_parameter(weight_names[i], init::xavier_uniform_(empty({embed_dim, features_[i]}))));
    }
  }
  out_proj_ = &add("out_proj", Linear(embed_dim, embed_dim, {.bias = options.bias}));
  if (options.bias) {
    in_proj_bias_ = add_parameter("in_proj_bias", zeros({3 * embed_dim}));
    init::zeros_(out_proj_->bias());
  }
}

Tensor MultiheadAttention::forward(const Tensor& x) { return attend({x, x, x}, {}); }

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) {
  const LayerCall call(*this);
  return attend({query, key, value}, masks);
}

Tensor MultiheadAttention::attention_weights(const Tensor& query, const Tensor& key,
                                             const AttentionMasks& masks) {
  const LayerCall call(*this);
  const std::vector<Tensor> heads = project({query, key});
  const Tensor& q = heads[0];
  const Tensor& k = heads[1];
  Tensor scores = matmul(q, k.transpose(2, 3)) / std::sqrt(static_cast<double>(q.size(3)));
  if (const Tensor mask = merged(masks, q, k, query.dim() == 3); mask.defined())
    scores = is_floating(mask.dtype()) ? scores + mask.to(scores.dtype()) : where(mask, -INFINITY, scores);
  if (masks.is_causal) {
    // Unlike arange, this uploads nothing, so it can be captured.
    const auto places = [&](const Tensor& x) {
      return cumsum(ones({x.size(2)}, {DType::int64, x.device()}), 0);
    };
    scores = where(places(k) > places(q).unsqueeze(1), -INFINITY, scores);
  }
  const Tensor weights = softmax(scores, 3);
  return query.dim() == 3 ? weights : weights.squeeze(0);
}

void MultiheadAttention::check_inputs(const std::vector<Tensor>& inputs) const {
  const Tensor& query = inputs[0];
  const int64_t batch_dim = options_.batch_first ? 0 : 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    const std::string_view name = input_names[i];
    check_floating(op, {name, x});
    if ((x.dim() != 2 && x.dim() != 3) || x.size(-1) != features_[i]) {
      fail(op, "{} is {}, but [{}, {}] or [length, {}] is expected", name, x.shape(),
           options_.batch_first ? "batch, length" : "length, batch", features_[i], features_[i]);
    }
    if (x.dim() != query.dim() || (x.dim() == 3 && x.size(batch_dim) != query.size(batch_dim))) {
      fail(op, "query is {} and {} is {}, but they must have the same batch in dimension {}, or none",
           query.shape(), name, x.shape(), batch_dim);
    }
  }
  const int64_t length_dim = query.dim() == 3 ? 1 - batch_dim : 0;
  if (inputs.size() == 3 && inputs[1].size(length_dim) != inputs[2].size(length_dim)) {
    fail(op, "key is {} and value is {}, but they must have the same length in dimension {}",
         inputs[1].shape(), inputs[2].shape(), length_dim);
  }
}

/// The query, the key and perhaps the value, each as [B, heads, length, features of a head].
std::vector<Tensor> MultiheadAttention::project(const std::vector<Tensor>& inputs) const {
  check_inputs(inputs);
  const bool is_batched = inputs[0].dim() == 3;
  const bool is_batch_first = options_.batch_first || !is_batched;
  const int64_t head_features = features_[0] / num_heads_;
  // The result is [B, heads, length, count, features of a head].
  const auto split_heads = [&](const Tensor& y, int64_t count) {
    return y.reshape({is_batched ? y.size(0) : 1, y.size(-2), count, num_heads_, head_features})
        .permute(is_batch_first ? Shape{0, 3, 1, 2, 4} : Shape{1, 3, 0, 2, 4});
  };
  const bool is_packed = in_proj_weight_.defined();
  if (is_packed && inputs.size() == 3 && is_same(inputs[0], inputs[1]) && is_same(inputs[0], inputs[2]))
    return split_heads(linear(inputs[0], in_proj_weight_, in_proj_bias_), 3).unbind(3);

  const std::vector<Tensor> weights = is_packed ? in_proj_weight_.chunk(3) : separate_weights_;
  const std::vector<Tensor> biases = options_.bias ? in_proj_bias_.chunk(3) : std::vector<Tensor>(3);
  std::vector<Tensor> heads;
  for (size_t i = 0; i < inputs.size(); ++i)
    heads.push_back(split_heads(linear(inputs[i], weights[i], biases[i]), 1).squeeze(3));
  return heads;
}

Tensor MultiheadAttention::attend(const std::vector<Tensor>& inputs, const AttentionMasks& masks) {
  const std::vector<Tensor> heads = project(inputs);
  const bool is_batched = inputs[0].dim() == 3;
  const Tensor mask = merged(masks, heads[0], heads[1], is_batched);
  const Tensor y =
      scaled_dot_product_attention(heads[0], heads[1], heads[2],
                                   {.attn_mask = mask.defined() && !is_floating(mask.dtype()) ? ~mask : mask,
                                    .dropout_p = is_training() ? options_.dropout : 0,
                                    .is_causal = masks.is_causal});
  const Shape tokens_first = options_.batch_first || !is_batched ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3};
  return out_proj()(y.permute(tokens_first).reshape(inputs[0].shape()));
}

std::string MultiheadAttention::extra_repr() const {
  return fmt::format("embed_dim={}, num_heads={}, dropout={}, batch_first={}", features_[0], num_heads_,
                     repr::real(options_.dropout), repr::boolean(options_.batch_first));
}

}  // namespace wick::nn
