// What both passes of attention on the CPU share: the heads of a call, and one thread's tile of scores.
#pragma once

#include "wick/ops/cpu/tile_product.h"
#include "wick/ops/cpu/tile_softmax.h"
#include "wick/ops/kernels/attention.h"

namespace wick::cpu {

inline constexpr int64_t most_tile_queries = 96;
inline constexpr int64_t most_tile_keys = 256;

/// The size of the fewest equal pieces that are no larger than `most`.
inline int64_t even_piece(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

/// The matrices of a tensor [..., rows, columns], which may be undefined.
class HeadMatrices {
 public:
  explicit HeadMatrices(const Tensor& x);

  bool defined() const { return data_ != nullptr; }
  StridedRows operator[](const Shape& head) const;

 private:
  std::byte* data_;
  DType dtype_;
  Shape strides_;
};

/// What the threads of both passes read.
struct AttentionProblem {
  /// `normalizers` are [heads, 2, L]: each query's maximum, and its factor. Its weights are
  /// exp(score - maximum) * factor. One log-sum-exp would lose the factor next to a bias such as -1e9.
  AttentionProblem(const Attention& given, const Tensor& result, const Tensor& normalizers);

  /// The index of a head, when they are counted with their dimensions in `order`.
  Shape head_at(int64_t position, const Shape& order) const;
  /// The number of a head's first query among all.
  int64_t first_query_of(const Shape& head) const;
  template <class T>
  T* maxima_of(const Shape& head) const {
    return static_cast<T*>(normalizers) + 2 * first_query_of(head);
  }
  /// The element operations of a forward pass.
  int64_t cost() const {
    return heads.numel() * queries * (keys * (features + value_features) / 8 + features);
  }

  const Attention& attention;
  Shape heads;
  HeadMatrices query, key, value, mask, out;
  void* normalizers;
  const RandomKey* random_key = elements<RandomKey>(attention.random_key);
  int64_t queries = attention.queries();
  int64_t keys = attention.keys();
  int64_t features = attention.query.size(-1);
  int64_t value_features = attention.value.size(-1);
  /// Narrower heads would round the weights to bfloat16 for no gain, since their products are cheap.
  Words words = features >= tile_lanes ? words_for(attention.query.dtype()) : Words::floats;
  int64_t query_block = even_piece(queries, most_tile_queries);
  int64_t key_block = whole_lanes(even_piece(keys, most_tile_keys));
};

/// A tile of scores, with the operands that it comes from.
template <class T>
class AttentionScores {
 public:
  /// Each thread keeps one, so that its memory stays in that core's cache.
  static AttentionScores& of_thread();

  void load_keys(const AttentionProblem& problem, const Shape& head, int64_t first_key);
  /// Computes the scores of these queries for the loaded keys. It does nothing and returns false if all these
  /// keys come too late for them.
  bool compute(int64_t first_query, int64_t count);
  TileSoftmax<T> softmax() const { return {tile, static_cast<T>(problem_->attention.scale), bias_}; }
  /// Applies the dropout of these scores to a tile of their size.
  void drop(const Tile<T>& weights) const;

  Tile<T> queries;
  Tile<T> keys;
  Tile<T> values;
  Tile<T> tile;
  Upcoming upcoming;

 private:
  void load_bias(int64_t first_query);
  void draw_factors(int64_t first_query);

  const AttentionProblem* problem_ = nullptr;
  Shape head_;
  int64_t first_key_ = 0;
  RightSide<T> transposed_keys_;
  Tile<T> bias_;
  Tile<T> factors_;
};

/// AttentionKernels::backward.
void attend_backward(const AttentionProblem& problem, const Tensor& grad,
                     const AttentionGradients& gradients);

}  // namespace wick::cpu
