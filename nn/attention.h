// Attention with several heads, between projections of its inputs.
#pragma once

#include <array>
#include <optional>

#include "wick/nn/linear.h"

namespace wick::nn {

struct MultiheadAttentionOptions {
  /// The chance that a weight is dropped, in training mode.
  double dropout = 0;
  bool bias = true;
  /// The features of the keys and of the values, by default embed_dim.
  std::optional<int64_t> kdim{};
  std::optional<int64_t> vdim{};
  /// Batches are [B, L, features], and not [L, B, features].
  bool batch_first = false;
};

/// A bool mask is true where a key is hidden, unlike that of scaled_dot_product_attention. A floating one is
/// added to the scores.
struct AttentionMasks {
  /// [B, S], or [S] without a batch.
  Tensor key_padding_mask{};
  /// [L, S], or [B * num_heads, L, S].
  Tensor attn_mask{};
  /// Query i sees only keys 0 to i. It needs no attn_mask.
  bool is_causal = false;
};

/// It takes L queries and S keys and values, in a batch or as [L, features] alone, and gives the query's
/// shape.
class MultiheadAttention : public Layer {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, MultiheadAttentionOptions options = {});

  /// Self-attention: `x` is the query, the key and the value.
  Tensor forward(const Tensor& x) override;
  using Layer::operator();
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {});

  /// What each query gives each key before dropout: [B, num_heads, L, S], or [num_heads, L, S] without a
  /// batch.
  Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionMasks& masks = {});

  /// The three projections, [3 embed_dim, embed_dim]. It is undefined if kdim or vdim is not embed_dim.
  const Tensor& in_proj_weight() const { return in_proj_weight_; }
  /// [3 embed_dim], or undefined if there is none.
  const Tensor& in_proj_bias() const { return in_proj_bias_; }
  Linear& out_proj() const { return *out_proj_; }

 protected:
  std::string extra_repr() const override;

 private:
  void check_inputs(const std::vector<Tensor>& inputs) const;
  std::vector<Tensor> project(const std::vector<Tensor>& inputs) const;
  Tensor attend(const std::vector<Tensor>& inputs, const AttentionMasks& masks);

  int64_t num_heads_;
  /// Of the query, the key and the value.
  std::array<int64_t, 3> features_;
  MultiheadAttentionOptions options_;
  Tensor in_proj_weight_;
  std::vector<Tensor> separate_weights_;
  Tensor in_proj_bias_;
  Linear* out_proj_ = nullptr;
};

}  // namespace wick::nn
