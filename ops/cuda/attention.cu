// Attention on a GPU. Where cuDNN's fused kernels do not serve, cuBLASLt multiplies for a block of queries at
// a time, and a warp takes the softmax of each row of scores. The backward pass computes the scores again.
#include "wick/ops/broadcast.h"
#include "wick/ops/cuda/cudnn_attention.h"
#include "wick/ops/cuda/group.cuh"
#include "wick/ops/cuda/matmul.h"
#include "wick/ops/kernels/attention.h"
#include "wick/ops/kernels/matmul.h"
#include "wick/tensor/cuda/map.cuh"
#include "wick/tensor/kernels.h"
#include "wick/tensor/view.h"

namespace wick {
namespace cuda {
namespace {

constexpr int64_t most_queries = 512;

/// The scores of one block: for each head, `block_queries` rows that lie `pitch` elements apart.
struct ScoreRows {
  __device__ int64_t query_of(int64_t row) const { return first_query + row % block_queries; }

  /// The query's number among those of all heads.
  __device__ int64_t position_of(int64_t row) const { return row / block_queries * queries + query_of(row); }

  __device__ float dropout_factor(int64_t position, int64_t key) const {
    if (random_key == nullptr) return 1;
    const RandomWords words = dropout.words(*random_key, position, key / 4);
    const uint32_t even = key % 4 == 0 ? words.w0 : words.w2;
    const uint32_t odd = key % 4 == 1 ? words.w1 : words.w3;
    return dropout.rule.factor<float>(key % 2 == 0 ? even : odd);
  }

  /// Turns a row of products into its weights times a number, and returns the inverse of that. A query that
  /// sees no key gets zeros. Each thread touches only its own elements, so none waits for another's.
  __device__ float exponentiate(int64_t row, float* scores) const {
    const int64_t seen = is_causal ? query_of(row) + 1 : keys;
    const int64_t mask_start = mask.is_number() ? 0 : mask.offset(row);
    float largest = -INFINITY;
    for_each_in_row<warp_threads>(keys, [&](int64_t key) {
      float score = key < seen ? scores[key] * scale : -INFINITY;
      if (!mask.is_number()) {
        const int64_t at = mask_start + key * mask_step;
        if (mask.dtype == DType::float32) {
          score += static_cast<const float*>(mask.data)[at];
        } else if (static_cast<const uint8_t*>(mask.data)[at] == 0) {
          score = -INFINITY;
        }
      }
      scores[key] = score;
      largest = fmaxf(largest, score);
    });
    largest = merge_across<warp_threads>(largest, [](float a, float b) { return fmaxf(a, b); });
    const float shift = largest == -INFINITY ? 0 : largest;
    const float sum =
        sum_row<warp_threads>(keys, [&](int64_t key) { return scores[key] = expf(scores[key] - shift); });
    return sum == 0 ? 0 : 1 / sum;
  }

  int64_t count;
  int64_t pitch;
  int64_t first_query;
  int64_t block_queries;
  int64_t queries;
  int64_t keys;
  float scale;
  bool is_causal;
  /// The first element of each row. Without a mask it is a number.
  FlatView mask;
  int64_t mask_step;
  WeightDropout dropout;
  const RandomKey* random_key;
};

/// `weights` may be `scores`.
template <class T>
__global__ void attention_weights_kernel(ScoreRows rows, float* scores, T* weights) {
  for_each_item<warp_threads>(rows.count, [&](int64_t row) {
    const int64_t first = row * rows.pitch;
    const int64_t position = rows.position_of(row);
    const float factor = rows.exponentiate(row, scores + first);
    for_each_in_row<warp_threads>(rows.keys, [&](int64_t key) {
      weights[first + key] = convert<T>(scores[first + key] * factor * rows.dropout_factor(position, key));
    });
  });
}

/// `grad` comes as the weights' gradient and leaves as the scores', and `d_products` is that times the scale.
/// `weights` may be `scores`, and `d_products` may be `grad`.
template <class T>
__global__ void attention_weights_backward_kernel(ScoreRows rows, float* scores, float* grad, T* weights,
                                                  T* d_products) {
  for_each_item<warp_threads>(rows.count, [&](int64_t row) {
    const int64_t first = row * rows.pitch;
    const int64_t position = rows.position_of(row);
    const float factor = rows.exponentiate(row, scores + first);
    const float mean = sum_row<warp_threads>(rows.keys, [&](int64_t key) {
      return scores[first + key] * factor * rows.dropout_factor(position, key) * grad[first + key];
    });
    for_each_in_row<warp_threads>(rows.keys, [&](int64_t key) {
      const float weight = scores[first + key] * factor;
      const float kept = rows.dropout_factor(position, key);
      const float d_score = weight * (kept * grad[first + key] - mean);
      grad[first + key] = d_score;
      weights[first + key] = convert<T>(weight * kept);
      d_products[first + key] = convert<T>(d_score * rows.scale);
    });
  });
}

Tensor transposed(const Tensor& x) { return view::transpose(x, 1, 2); }

/// [heads, rows, columns] with one stride between heads, which is all that cuBLASLt takes.
Tensor stacked(const Tensor& x) {
  const Tensor matrices = view::reshape(x, {-1, x.size(-2), x.size(-1)});
  return has_matrix_layout(matrices) ? matrices : in_format(matrices, MemoryFormat::contiguous);
}

/// Row-major room for what stacked(x) holds. It is undefined if `x` is.
Tensor stack_for(const Tensor& x, DType dtype) {
  if (!x.defined()) return x;
  return allocate({x.numel() / x.size(-2) / x.size(-1), x.size(-2), x.size(-1)}, dtype, x.device());
}

void unstack(const Tensor& target, const Tensor& stack) {
  if (target.defined()) copy_into(target, view::reshape(stack, target.shape()));
}

/// Some neighbouring queries of every head.
class Block {
 public:
  Block(const Attention& attention, int64_t first, int64_t count)
      : attention_(attention), first_(first), count_(count) {}

  bool is_first() const { return first_ == 0; }

  /// Its rows of `x`, which are all of them where `x` is broadcast over the queries.
  Tensor of(const Tensor& x) const {
    return x.size(-2) == 1 ? x : view::slice(x, -2, first_, first_ + count_);
  }

  /// [heads, queries, keys], with rows that are aligned as tensor cores want them.
  Tensor new_scores(DType dtype) const {
    return view::slice(
        allocate({attention_.heads().numel(), count_, pitch()}, dtype, attention_.query.device()), 2, 0,
        attention_.keys());
  }

  /// Room for `scores` in the operands' type, which is `scores` itself if that is float32.
  Tensor narrowed(const Tensor& scores) const {
    return attention_.query.dtype() == DType::float32 ? scores : new_scores(attention_.query.dtype());
  }

  /// Its rows of a, times b', in float32.
  Tensor products(const Tensor& a, const Tensor& b) const {
    Tensor result = new_scores(DType::float32);
    product(of(a), transposed(b), {}, {result});
    return result;
  }

  ScoreRows rows() const {
    FlatView mask;
    int64_t mask_step = 0;
    if (attention_.mask.defined()) {
      const Tensor whole = of(view::expand(attention_.mask, attention_.scores_shape()));
      mask = FlatView(view::select(whole, -1, 0), dim_order(MemoryFormat::contiguous, whole.dim() - 1));
      mask_step = whole.strides()[-1];
    }
    return {attention_.heads().numel() * count_,
            pitch(),
            first_,
            count_,
            attention_.queries(),
            attention_.keys(),
            static_cast<float>(attention_.scale),
            attention_.is_causal,
            mask,
            mask_step,
            attention_.dropout,
            elements<RandomKey>(attention_.random_key)};
  }

 private:
  int64_t pitch() const { return ceil_div(attention_.keys(), 8) * 8; }

  const Attention& attention_;
  int64_t first_;
  int64_t count_;
};

std::vector<Block> blocks_of(const Attention& attention) {
  const int64_t queries = attention.queries();
  const int64_t size = ceil_div(queries, ceil_div(queries, most_queries));
  std::vector<Block> blocks;
  for (int64_t first = 0; first < queries; first += size)
    blocks.emplace_back(attention, first, std::min(size, queries - first));
  return blocks;
}

void composed_forward(const Attention& attention, const Tensor& out) {
  const Tensor query = stacked(attention.query);
  const Tensor key = stacked(attention.key);
  const Tensor value = stacked(attention.value);
  const Tensor result = stack_for(out, out.dtype());
  for (const Block& block : blocks_of(attention)) {
    const Tensor scores = block.products(query, key);
    const Tensor weights = block.narrowed(scores);
    const ScoreRows rows = block.rows();
    visit_real(out.dtype(), [&]<class T>() {
      launch("attention", out.device(), rows.count * warp_threads, attention_weights_kernel<T>, rows,
             elements<float>(scores), elements<T>(weights));
    });
    product(weights, value, {}, {block.of(result)});
  }
  unstack(out, result);
}

void add_mask_gradient(const Attention& attention, const Block& block, const Tensor& d_scores,
                       const Tensor& gradient) {
  Shape shape = attention.scores_shape();
  shape[-2] = d_scores.size(1);
  const Tensor target = block.of(gradient);
  const Tensor sum = sum_to(view::reshape(d_scores, shape), target.shape());
  if (block.is_first() || gradient.size(-2) > 1) return copy_into(target, sum);
  CopyKernels::cuda().add(target, sum, 1);
}

void composed_backward(const Attention& attention, const Tensor& grad, const AttentionGradients& gradients) {
  const std::vector<Block> blocks = blocks_of(attention);
  const DType dtype = grad.dtype();
  const Tensor query = stacked(attention.query);
  const Tensor key = stacked(attention.key);
  const Tensor value = stacked(attention.value);
  const Tensor d_out = stacked(grad);
  const Tensor d_query = stack_for(gradients.query, dtype);
  // A sum over several blocks is rounded only once.
  const Tensor d_key = stack_for(gradients.key, blocks.size() > 1 ? DType::float32 : dtype);
  const Tensor d_value = stack_for(gradients.value, blocks.size() > 1 ? DType::float32 : dtype);
  for (const Block& block : blocks) {
    const Tensor scores = block.products(query, key);
    const Tensor d_scores = block.products(d_out, value);
    const Tensor weights = block.narrowed(scores);
    const Tensor d_products = gradients.mask.defined() ? block.new_scores(dtype) : block.narrowed(d_scores);
    const ScoreRows rows = block.rows();
    visit_real(dtype, [&]<class T>() {
      launch("attention_backward", grad.device(), rows.count * warp_threads,
             attention_weights_backward_kernel<T>, rows, elements<float>(scores), elements<float>(d_scores),
             elements<T>(weights), elements<T>(d_products));
    });
    if (d_query.defined()) product(d_products, key, {}, {block.of(d_query)});
    if (d_key.defined()) product(transposed(d_products), block.of(query), {}, {d_key, !block.is_first()});
    if (d_value.defined()) product(transposed(weights), block.of(d_out), {}, {d_value, !block.is_first()});
    if (gradients.mask.defined()) add_mask_gradient(attention, block, d_scores, gradients.mask);
  }
  unstack(gradients.query, d_query);
  unstack(gradients.key, d_key);
  unstack(gradients.value, d_value);
}

struct CudaAttention final : AttentionKernels {
  AttentionSaved forward(const Attention& attention, const Tensor& out) const override {
    if (const Tensor log_sums = fused_attention(attention, out); log_sums.defined()) return {log_sums, out};
    composed_forward(attention, out);
    return {};
  }

  void backward(const Attention& attention, const AttentionSaved& saved, const Tensor& grad,
                const AttentionGradients& gradients) const override {
    if (!saved.out.defined() ||
        !fused_attention_backward(attention, saved.out, saved.normalizers, grad, gradients))
      composed_backward(attention, grad, gradients);
  }
};

}  // namespace
}  // namespace cuda

const AttentionKernels& AttentionKernels::cuda() { return instance<cuda::CudaAttention>; }

}  // namespace wick
