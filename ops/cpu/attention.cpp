// Attention on the CPU. A thread takes a head's scores a tile at a time, and carries each query's softmax on
// from one block of keys to the next.
#include <cmath>

#include "wick/ops/cpu/attention_scores.h"
#include "wick/ops/cpu/tasks.h"

namespace wick {
namespace cpu {
namespace {

/// A block of keys is loaded once for at most this many tiles.
constexpr int64_t tiles_in_task = 6;

/// Some neighbouring queries of one head.
struct Task {
  Shape head;
  int64_t first_query;
  int64_t count;
};

template <class T>
class ForwardPass {
 public:
  /// This thread's next task is likely to be `next`.
  void run(const AttentionProblem& problem, const Task& task, const Task& next) {
    foresee(problem, task, next);
    T* const maxima = problem.maxima_of<T>(task.head) + task.first_query;
    T* const sums = maxima + problem.queries;
    std::fill_n(maxima, task.count, hidden_score<T>);
    std::fill_n(sums, task.count, T{0});
    result_.resize(task.count, problem.value_features);
    const int64_t keys =
        std::min(problem.keys, problem.attention.is_causal ? task.first_query + task.count : INT64_MAX);
    for (int64_t key = 0; key < keys; key += problem.key_block) {
      scores_.load_keys(problem, task.head, key);
      values_.set(scores_.values, problem.words);
      for (int64_t row = 0; row < task.count; row += problem.query_block) {
        if (!scores_.compute(task.first_query + row, std::min(problem.query_block, task.count - row)))
          continue;
        if (key == 0) {
          scores_.softmax().raise_maxima(maxima + row);
        } else {
          rescale(row, maxima + row, sums + row);
        }
        scores_.softmax().exponentiate(maxima + row, sums + row);
        scores_.drop(scores_.tile);
        values_.multiply(scores_.tile, {result_, key > 0, row}, scores_.upcoming);
      }
    }
    // Each sum becomes its query's factor.
    for (int64_t i = 0; i < task.count; ++i) sums[i] = sums[i] == 0 ? 0 : 1 / sums[i];
    result_.store(problem.out[task.head].from(task.first_query), 1, sums);
  }

 private:
  void foresee(const AttentionProblem& problem, const Task& task, const Task& next) {
    Upcoming& upcoming = scores_.upcoming;
    const int64_t keys = std::min(problem.keys, problem.key_block);
    upcoming.start(task.count * keys * (problem.features + problem.value_features));
    upcoming.add(problem.query[next.head].from(next.first_query), next.count, problem.features);
    upcoming.add(problem.value[next.head], keys, problem.value_features);
    upcoming.add(problem.key[next.head], keys, problem.features);
    upcoming.add(problem.out[task.head].from(task.first_query), task.count, problem.value_features);
  }

  /// Raises the maxima, and makes what the earlier keys have left relative to them.
  void rescale(int64_t first_row, T* maxima, T* sums) {
    T before[most_tile_queries];
    std::copy_n(maxima, scores_.tile.rows(), before);
    scores_.softmax().raise_maxima(maxima);
    for (int64_t i = 0; i < scores_.tile.rows(); ++i) {
      if (maxima[i] == before[i]) continue;
      const T correction = std::exp(before[i] - maxima[i]);
      sums[i] *= correction;
      for (T& value : std::span(result_.row(first_row + i), result_.columns())) value *= correction;
    }
  }

  AttentionScores<T>& scores_ = AttentionScores<T>::of_thread();
  RightSide<T> values_;
  Tile<T> result_;
};

template <class T>
void attend(const AttentionProblem& problem) {
  const int64_t heads = problem.heads.numel();
  const int64_t workers = workers_worth(problem.cost());
  const int64_t tiles = ceil_div(problem.queries, problem.query_block);
  // A head is cut up further only where the heads are too few to even out.
  const int64_t most_tiles = std::clamp<int64_t>(heads * tiles / (4 * workers), 1, tiles_in_task);
  const int64_t rows = even_piece(tiles, most_tiles) * problem.query_block;
  const int64_t parts = ceil_div(problem.queries, rows);
  const Shape order = dim_order(MemoryFormat::contiguous, problem.heads.size());
  const auto task_at = [&](int64_t task) {
    const int64_t first = task % parts * rows;
    return Task{problem.head_at(task / parts, order), first, std::min(rows, problem.queries - first)};
  };
  for_each_task(workers, heads * parts, [&](int64_t task) {
    thread_local ForwardPass<T> pass;
    pass.run(problem, task_at(task), task_at(task + 1));
  });
}

struct CpuAttention final : AttentionKernels {
  AttentionSaved forward(const Attention& attention, const Tensor& out) const override {
    const DType dtype = compute_dtype(out.dtype());
    AttentionSaved saved{allocate({attention.heads().numel(), 2, attention.queries()}, dtype, out.device()),
                         {}};
    // The backward pass subtracts a product with the result, which would magnify its rounding to bfloat16.
    if (attention.keys() > most_tile_keys) saved.out = out.dtype() == dtype ? out : allocate_like(out, dtype);
    const AttentionProblem problem(attention, saved.out.defined() ? saved.out : out, saved.normalizers);
    if (dtype == DType::float64) {
      attend<double>(problem);
    } else {
      attend<float>(problem);
    }
    if (saved.out.defined() && out.dtype() != dtype) copy_into(out, saved.out);
    return saved;
  }

  void backward(const Attention& attention, const AttentionSaved& saved, const Tensor& grad,
                const AttentionGradients& gradients) const override {
    attend_backward(AttentionProblem(attention, saved.out, saved.normalizers), grad, gradients);
  }
};

}  // namespace
}  // namespace cpu

const AttentionKernels& AttentionKernels::cpu() { return instance<cpu::CpuAttention>; }

}  // namespace wick
