// Attention kernels.
#pragma once

#include "wick/ops/kernels/dropout.h"
#include "wick/tensor/layout.h"

namespace wick {

/// Dropout of the weights. Each query of each head, in row-major order, starts on a new group of four words.
struct WeightDropout {
  /// The words for key `4 * quad` and the three after it.
  WICK_HOST_DEVICE RandomWords words(const RandomKey& key, int64_t query, int64_t quad) const {
    return rule.words(key, query * ceil_div(keys, 4) + quad);
  }

  DropoutRule rule;
  int64_t keys;
};

/// Tensors may have any strides, and none is empty.
struct Attention {
  int64_t queries() const { return query.size(-2); }
  int64_t keys() const { return key.size(-2); }
  /// The leading dimensions, each element of which is called a head.
  Shape heads() const { return Shape(std::span(query.shape().begin(), query.shape().end() - 2)); }
  Shape scores_shape() const {
    Shape shape = query.shape();
    shape[-1] = keys();
    return shape;
  }

  /// [..., L, E], [..., S, E] and [..., S, Ev], of one floating type and with the same leading dimensions.
  Tensor query;
  Tensor key;
  Tensor value;
  /// It is undefined, or has their rank and broadcasts to [..., L, S]. It is bool, or of the type that they
  /// are computed in.
  Tensor mask;
  double scale;
  bool is_causal;
  WeightDropout dropout;
  /// It is undefined if no weight is dropped.
  Tensor random_key;
};

/// What a forward pass leaves to its backward pass, in a form of the back end's own. Either may be undefined.
struct AttentionSaved {
  /// A number or two for each query's softmax.
  Tensor normalizers;
  /// The result, perhaps before it was rounded.
  Tensor out;
};

/// Each is overwritten, or is undefined if it is not wanted. That of the mask is row-major.
struct AttentionGradients {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
};

/// The order of the result, [..., L, heads, E], and of the other gradients, which may be packed as thirds.
inline Shape merged_heads_order(int64_t rank) {
  Shape order = dim_order(MemoryFormat::contiguous, rank);
  if (rank > 2) std::swap(order[-3], order[-2]);
  return order;
}

struct AttentionKernels : KernelFamily {
  static const AttentionKernels& cpu();
  static const AttentionKernels& cuda();

  /// Fills `out` [..., L, Ev].
  virtual AttentionSaved forward(const Attention& attention, const Tensor& out) const = 0;
  /// `grad` may have any strides.
  virtual void backward(const Attention& attention, const AttentionSaved& saved, const Tensor& grad,
                        const AttentionGradients& gradients) const = 0;
};

}  // namespace wick
