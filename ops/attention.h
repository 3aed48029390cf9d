// Attention, whose memory grows with the length of a sequence and not with its square.
#pragma once

#include <optional>

#include "wick/tensor/tensor.h"

namespace wick {

struct AttentionOptions {
  /// It is broadcast to [..., heads, L, S]. A bool mask is true where a query may see a key. A floating one
  /// is added to the scores, and gets a gradient.
  Tensor attn_mask{};
  /// The weights are dropped whatever a layer's mode, so pass 0 outside training.
  double dropout_p = 0;
  /// Query i sees only keys 0 to i, of those that the mask leaves it.
  bool is_causal = false;
  /// By default 1 / sqrt(E).
  std::optional<double> scale{};
};

/// softmax(scale query key' + mask) value. Query [..., heads, L, E], key [..., heads, S, E] and value
/// [..., heads, S, Ev] give [..., heads, L, Ev], and their leading dimensions are broadcast. A query that
/// sees no key gives zeros. The result lies in memory as [..., L, heads, Ev], so merging its heads copies
/// nothing.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace wick
