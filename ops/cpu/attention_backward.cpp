// The backward pass of attention on the CPU. A thread takes a whole head, and computes its scores again.
#include <numeric>
#include <utility>

#include "wick/ops/cpu/attention_scores.h"
#include "wick/ops/cpu/tasks.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/kernels.h"
#include "wick/tensor/view.h"

namespace wick::cpu {
namespace {

struct Gradients {
  HeadMatrices out, query, key, value;
};

template <class T>
class BackwardPass {
 public:
  /// It adds to `mask_gradient`, if that is defined. This thread's next head is likely to be `next`.
  void run(const AttentionProblem& problem, const Gradients& gradients, const StridedRows& mask_gradient,
           const Shape& head, const Shape& next) {
    foresee(problem, gradients, head, next);
    Upcoming& upcoming = scores_.upcoming;
    const T* const maxima = problem.maxima_of<T>(head);
    const T* const factors = maxima + problem.queries;
    const auto scale = static_cast<T>(problem.attention.scale);
    d_queries_.resize(problem.queries, problem.features);
    for (int64_t key = 0; key < problem.keys; key += problem.key_block) {
      scores_.load_keys(problem, head, key);
      keys_.set(scores_.keys, problem.words);
      transposed_values_.set_transpose(scores_.values, problem.words);
      d_keys_.resize(scores_.keys.rows(), problem.features);
      d_values_.resize(scores_.keys.rows(), problem.value_features);
      bool is_seen = false;
      for (int64_t query = 0; query < problem.queries; query += problem.query_block) {
        const int64_t count = std::min(problem.query_block, problem.queries - query);
        if (!scores_.compute(query, count)) continue;
        d_out_.borrow(gradients.out[head].from(query), count, problem.value_features);
        d_scores_.resize(count, scores_.keys.rows());
        transposed_values_.multiply(d_out_, {d_scores_}, upcoming);
        scores_.drop(d_scores_);
        if (problem.out.defined() && key == 0) find_means(problem, head, query);
        scores_.softmax().backward(maxima + query, factors + query,
                                   problem.out.defined() ? &means_[query] : nullptr, d_scores_);
        scores_.drop(scores_.tile);
        if (mask_gradient.defined()) d_scores_.add_to(mask_gradient.from(query, key));
        if (gradients.value.defined()) {
          by_query_.set(d_out_, problem.words);
          by_query_.multiply_transpose(scores_.tile, {d_values_, is_seen}, upcoming);
        }
        if (gradients.key.defined()) {
          by_query_.set(scores_.queries, problem.words);
          by_query_.multiply_transpose(d_scores_, {d_keys_, is_seen}, upcoming);
        }
        if (gradients.query.defined()) keys_.multiply(d_scores_, {d_queries_, key > 0, query}, upcoming);
        is_seen = true;
      }
      if (!is_seen) {
        d_keys_.fill(0);
        d_values_.fill(0);
      }
      if (gradients.value.defined()) d_values_.store(gradients.value[head].from(key));
      if (gradients.key.defined()) d_keys_.store(gradients.key[head].from(key), scale);
    }
    if (gradients.query.defined()) d_queries_.store(gradients.query[head], scale);
  }

 private:
  void foresee(const AttentionProblem& problem, const Gradients& gradients, const Shape& head,
               const Shape& next) {
    Upcoming& upcoming = scores_.upcoming;
    const int64_t keys = std::min(problem.keys, problem.key_block);
    const int64_t queries = std::min(problem.queries, most_tile_keys);
    upcoming.start(queries * keys * 2 * (problem.features + problem.value_features));
    upcoming.add(gradients.out[next], queries, problem.value_features);
    upcoming.add(problem.query[next], queries, problem.features);
    upcoming.add(problem.value[next], keys, problem.value_features);
    upcoming.add(problem.key[next], keys, problem.features);
    upcoming.add(gradients.query[head], queries, problem.features);
    upcoming.add(gradients.key[head], keys, problem.features);
    upcoming.add(gradients.value[head], keys, problem.value_features);
  }

  /// For each query, the mean of its weights' gradients under those weights. A tile that lacks some of the
  /// keys cannot tell it, but it is also the product of the query's result and its gradient.
  void find_means(const AttentionProblem& problem, const Shape& head, int64_t first_query) {
    means_.resize(problem.queries);
    out_.borrow(problem.out[head].from(first_query), d_out_.rows(), d_out_.columns());
    for (int64_t i = 0; i < out_.rows(); ++i)
      means_[first_query + i] =
          std::inner_product(out_.row(i), out_.row(i) + out_.columns(), d_out_.row(i), T{0});
  }

  AttentionScores<T>& scores_ = AttentionScores<T>::of_thread();
  RightSide<T> keys_;
  RightSide<T> transposed_values_;
  /// The right side of a sum over the queries.
  RightSide<T> by_query_;
  Tile<T> out_;
  std::vector<T> means_;
  Tile<T> d_out_;
  Tile<T> d_scores_;
  Tile<T> d_queries_;
  Tile<T> d_keys_;
  Tile<T> d_values_;
};

/// Heads that share a matrix of the mask add to one gradient, so they form a group that one thread takes. If
/// there are too few groups to even out, each is cut into parts, which add to copies of the gradient.
struct Groups {
  Groups(const AttentionProblem& problem, const Tensor& mask_gradient) {
    const Shape& heads = problem.heads;
    // The heads of one window are neighbours in memory, and copies of their gradient are small.
    const bool has_windows = mask_gradient.defined() && problem.queries <= most_tile_queries &&
                             problem.keys <= most_tile_queries && heads.size() > 1 &&
                             mask_gradient.size(0) < heads[0];
    for (const bool wants_inner : {false, true}) {
      for (int64_t d = 0; d < heads.size(); ++d) {
        const bool is_shared = mask_gradient.defined() && mask_gradient.size(d) == 1;
        if ((is_shared || (has_windows && d + 1 == heads.size())) != wants_inner) continue;
        order.push_back(d);
        (wants_inner ? size : count) *= heads[d];
      }
    }
    const int64_t threads = get_num_threads();
    if (count < 8 * threads) parts = std::min(size, threads / std::gcd(threads, count));
  }

  /// The order of dimensions in which the heads of a group are neighbours.
  Shape order;
  int64_t count = 1;
  int64_t size = 1;
  int64_t parts = 1;
};

template <class T>
void run_groups(const AttentionProblem& problem, const Gradients& gradients, const Groups& groups,
                const std::vector<HeadMatrices>& mask_gradients) {
  for_each_task(workers_worth(2 * problem.cost()), groups.count * groups.parts, [&](int64_t task) {
    thread_local BackwardPass<T> pass;
    const int64_t first = task * groups.size / groups.parts;
    Shape next = problem.head_at(first, groups.order);
    for (int64_t i = first; i < (task + 1) * groups.size / groups.parts; ++i) {
      const Shape head = std::exchange(next, problem.head_at(i + 1, groups.order));
      pass.run(problem, gradients, mask_gradients[task % groups.parts][head], head, next);
    }
  });
}

}  // namespace

void attend_backward(const AttentionProblem& problem, const Tensor& grad,
                     const AttentionGradients& gradients) {
  const Groups groups(problem, gradients.mask);
  std::vector<Tensor> copies;
  std::vector<HeadMatrices> sums;
  for (int64_t part = 0; part < groups.parts; ++part) {
    const Tensor& copy = copies.emplace_back(part == 0 ? gradients.mask : empty_like(gradients.mask));
    sums.emplace_back(copy.defined() ? view::expand(copy.zero_(), problem.attention.scores_shape()) : copy);
  }
  const Gradients matrices{HeadMatrices(grad), HeadMatrices(gradients.query), HeadMatrices(gradients.key),
                           HeadMatrices(gradients.value)};
  if (grad.dtype() == DType::float64) {
    run_groups<double>(problem, matrices, groups, sums);
  } else {
    run_groups<float>(problem, matrices, groups, sums);
  }
  for (int64_t part = 1; part < groups.parts; ++part) CopyKernels::cpu().add(gradients.mask, copies[part], 1);
}

}  // namespace wick::cpu
