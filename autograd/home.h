// A fixed place in memory for a leaf's gradient, and the means for its owner to follow backward passes.
#pragma once

#include <memory>
#include <span>

#include "wick/tensor/storage.h"
#include "wick/tensor/tensor.h"

namespace wick::autograd {

struct Node;

/// Follows one backward pass. It is destroyed without end() if the pass throws.
class PassFollower {
 public:
  PassFollower() = default;
  virtual ~PassFollower() = default;
  PassFollower(const PassFollower&) = delete;
  PassFollower& operator=(const PassFollower&) = delete;

  /// The first `done` nodes have run, and the next is about to.
  virtual void advance(int64_t done) = 0;
  virtual void end() = 0;
};

/// Hears of every pass that will add to the gradient of one of its leaves.
class HomeOwner {
 public:
  HomeOwner();
  virtual ~HomeOwner() = default;
  HomeOwner(const HomeOwner&) = delete;
  HomeOwner& operator=(const HomeOwner&) = delete;

  /// The nodes will run in `order`. The owners in one pass take turns by age, and the oldest `is_first`. May
  /// return null.
  virtual std::unique_ptr<PassFollower> begin(std::span<Node* const> order, bool is_first) = 0;

  /// Later owners have larger numbers.
  const uint64_t serial;
};

/// Each gradient that lives here has a Storage of its own, which ends with it. So versions, captured steps
/// and handles that outlive zero_grad() behave as they do without a home.
class Home {
 public:
  /// `memory` is dense, and in every way like the leaf. Undefined means no home.
  void move_to(const Tensor& memory);
  bool exists() const { return memory_.defined(); }
  bool is_in_order(const Shape& order) const;

  /// A new gradient in this place, not initialised. If the one before is still held, it moves out first.
  Tensor claim();
  /// Whether `tensor` is what claim() last returned.
  bool holds(const Tensor& tensor) const;

  std::weak_ptr<HomeOwner> owner;
  /// Set by each pass that adds to the gradient, and cleared by the owner.
  bool was_added_to = false;

 private:
  Tensor memory_;
  std::weak_ptr<Storage> tenant_;
};

}  // namespace wick::autograd
