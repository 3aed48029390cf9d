// A leaf's gradient as a view of a bucket, as with PyTorch's gradient_as_bucket_view, and the means for the
// bucket's reducer to follow backward passes.
#pragma once

#include <memory>
#include <span>

#include "wick/tensor/storage.h"
#include "wick/tensor/tensor.h"

namespace wick::autograd {

struct Node;

/// Follows one backward pass. It is destroyed without end() if the pass throws.
class BackwardObserver {
 public:
  BackwardObserver() = default;
  virtual ~BackwardObserver() = default;
  BackwardObserver(const BackwardObserver&) = delete;
  BackwardObserver& operator=(const BackwardObserver&) = delete;

  /// The first `done` nodes have run, and the next is about to.
  virtual void advance(int64_t done) = 0;
  virtual void end() = 0;
};

/// Hears of every pass that will add to the gradient of one of its leaves.
class Reducer {
 public:
  Reducer();
  virtual ~Reducer() = default;
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  /// The nodes will run in `order`. A pass calls its reducers from the oldest to the newest, and `is_first`
  /// holds until one returns an observer. The result may be null.
  virtual std::unique_ptr<BackwardObserver> begin(std::span<Node* const> order, bool is_first) = 0;

  /// Later reducers have larger numbers.
  const uint64_t serial;
};

/// Each gradient that lives here has a Storage of its own, which ends with it. So versions, captured steps
/// and handles that outlive zero_grad() behave as they do without a bucket.
class BucketView {
 public:
  /// `memory` is dense, and in every way like the leaf. An undefined one takes the leaf out of its bucket.
  void move_to(const Tensor& memory);
  bool exists() const { return memory_.defined(); }
  bool is_in_order(const Shape& order) const;

  /// A new, uninitialised gradient in the bucket. If the last one is still in use, it is copied out first.
  Tensor claim();
  /// Whether `tensor` is what claim() last returned.
  bool holds(const Tensor& tensor) const;

  std::weak_ptr<Reducer> reducer;
  /// Each pass that adds to the gradient sets this, and the reducer clears it.
  bool was_added_to = false;

 private:
  Tensor memory_;
  std::weak_ptr<Storage> gradient_storage_;
};

}  // namespace wick::autograd
