// How Wick's own convolutions share out their work. It depends on sizes and the number of threads alone.
#pragma once

#include <atomic>
#include <functional>

#include "wick/ops/cpu/panels.h"
#include "wick/ops/kernels/conv.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::cpu {

/// The threads that this convolution is worth.
int64_t workers_for(const ConvShape& shape);

/// Calls `body(worker, scratch)` for each worker at once. Each has `words` of scratch memory to itself.
void for_each_worker(int64_t workers, int64_t words, const std::function<void(int64_t, float*)>& body);

inline int64_t length(Span span) { return span.end - span.begin; }

/// The padded positions that so many neighbouring results read.
inline int64_t reach(const Window& axis, int64_t results) {
  return (results - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

/// Whether each pixel of the result reads just the input's pixel at its own place.
inline bool is_pointwise(const ConvShape& shape) {
  const auto keeps = [](const Window& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0;
  };
  return keeps(shape.rows) && keeps(shape.columns);
}

/// Piece `index` of `count` items cut into `pieces` of nearly one size.
inline Span piece(int64_t count, int64_t pieces, int64_t index) {
  return {count * index / pieces, count * (index + 1) / pieces};
}

/// Calls `body(block, is_first)` for the fewest pieces of `span` that have at most `most` items.
template <class Body>
void for_each_block(Span span, int64_t most, const Body& body) {
  const int64_t blocks = ceil_div(span.end - span.begin, most);
  for (int64_t index = 0; index < blocks; ++index) {
    const Span block = piece(span.end - span.begin, blocks, index);
    body(Span{span.begin + block.begin, span.begin + block.end}, index == 0);
  }
}

/// Hands out tasks whose results do not depend on who does them. A worker takes its own piece in order, and
/// then helps the others, since one core often starts later or runs slower than the next.
class Tasks {
 public:
  Tasks(int64_t workers, int64_t count) : count_(count), taken_(workers) {}

  /// Calls `body(task)` until none is left.
  template <class Body>
  void work(int64_t worker, const Body& body) {
    const int64_t workers = std::ssize(taken_);
    for (int64_t turn = 0; turn < workers; ++turn) {
      const int64_t owner = (worker + turn) % workers;
      const Span own = piece(count_, workers, owner);
      for (int64_t task = 0; (task = own.begin + taken_[owner].count++) < own.end;) body(task);
    }
  }

 private:
  struct alignas(64) Counter {
    std::atomic<int64_t> count = 0;
  };

  int64_t count_;
  std::vector<Counter> taken_;
};

/// The memory of these `columns` of these `rows`, where a dense tensor is rows of `pitch` elements.
Ahead block_of(const Tensor& tensor, int64_t pitch, Span rows, Span columns);

/// The memory of `span`, where the tensor is `count` equal items. It is empty if it would crowd the cache.
Ahead share_of(const Tensor& tensor, Span span, int64_t count);

/// Workers as a grid. Those of one part take the same pixels, and those of one slice the same filters.
struct Grid {
  /// It takes the fewest slices that leave each part `least_items` items, as each slice packs pixels again.
  Grid(int64_t workers, int64_t items, int64_t least_items, int64_t most_slices);

  int64_t workers() const { return parts * slices; }

  int64_t parts;
  int64_t slices;
};

/// A weight gradient that each part of the batch sums for itself, in float32.
class PartialSums {
 public:
  PartialSums(const GradOut& out, int64_t parts);

  float* of(int64_t part) const;
  /// Whether the part's first terms must be added to what is there.
  bool starts_full(int64_t part) const { return part < in_place_ && out_.accumulate; }
  /// Adds the parts' sums to the result, in order.
  void finish() const;

 private:
  GradOut out_;
  /// 1 if the first part writes straight to the result; else 0.
  int64_t in_place_;
  Tensor others_;
};

/// Packs one tap's filters, from `first_column` on. Columns are filters and the sum runs over channels or,
/// for the input gradient, the other way round. The sum has these `terms`, of those in a group.
void pack_tap(const Tensor& weight, ConvPass pass, int64_t groups, int64_t tap, Span terms,
              int64_t first_column, const Panels& to);

}  // namespace wick::cpu
