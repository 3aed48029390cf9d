// The ring all-reduce, for any backend. Everything here only queues work, so a CUDA graph can hold it.
#pragma once

#include "wick/dist/backend.h"

namespace wick::dist {

/// out = a op b, where avg adds. `out` may be either operand.
void combine(ReduceOp op, const Tensor& a, const Tensor& b, const Tensor& out);
/// Turns what combine() made of `ranks` tensors into the result: avg divides it.
void finish_reduction(ReduceOp op, const Tensor& combined, int64_t ranks);

/// Each rank sends to the next. Call it from a task, with 1-D contiguous tensors.
class Ring {
 public:
  Ring(Backend& backend, const Placement& place) : backend_(&backend), rank_(place.rank), size_(place.size) {}

  /// Every rank ends with the same bits: each element is reduced in an order that its position and the
  /// tensor's length fix.
  void all_reduce(const Tensor& tensor, ReduceOp op) const;
  /// The tensors do not overlap.
  void reduce_scatter(const Tensor& output, const Tensor& input, ReduceOp op) const;

 private:
  /// The part that belongs to the rank `steps` before this one.
  Tensor part(const Tensor& whole, int64_t steps) const;
  void pass_on(const Tensor& sent, const Tensor& received) const;
  /// Reduces this rank's part into `output`, or in place if that is undefined. `scratch` can hold any part.
  void reduce_own_part(const Tensor& whole, ReduceOp op, const Tensor& scratch, const Tensor& output) const;

  /// Fills in the other ranks' parts.
  void all_gather(const Tensor& whole) const;
  /// Passes whole tensors round, and reduces them on every rank.
  void gather_and_reduce(const Tensor& tensor, ReduceOp op) const;

  Backend* backend_;
  int64_t rank_;
  int64_t size_;
};

}  // namespace wick::dist
