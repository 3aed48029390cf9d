// Reduces parameters' gradients over the ranks, in flat buckets, while the backward pass that makes them goes
// on.
#pragma once

#include <unordered_map>

#include "wick/autograd/node.h"
#include "wick/dist/data_parallel/bucket_schedule.h"
#include "wick/tensor/state_dict.h"

namespace wick::dist {

/// Whether this thread is under NoSync.
bool& no_sync_mode();

struct ReducerOptions {
  /// Throws for values that make no sense.
  void check(std::string_view name) const;

  BucketCaps caps;
  ReduceOp op = ReduceOp::avg;
  double predivide_factor = 1;
};

class GradientReducer final : public autograd::Reducer, public std::enable_shared_from_this<GradientReducer> {
 public:
  /// `name` opens the error messages.
  GradientReducer(std::string_view name, World world, const ReducerOptions& options);
  ~GradientReducer() override;

  /// Every rank must add the same parameters.
  void add(const StateDict& parameters);

  /// Reduces the gradients now, unless they have been since the last pass and the last note_step().
  void synchronize();
  void note_step();

  std::unique_ptr<autograd::BackwardObserver> begin(std::span<autograd::Node* const> order,
                                                    bool is_first) override;

 private:
  class Reduction;

  autograd::Output& leaf(size_t index) const { return leaves_[index]->outputs.front(); }
  PassTiming time_pass(std::span<autograd::Node* const> order) const;
  /// A frozen parameter is not sent, so the rank's own gradient would reach the optimiser.
  void check_frozen() const;
  /// Makes the buckets anew if parameters were added, frozen, thawed or moved.
  void rebuild_buckets(const PassTiming& timing);
  /// Call this before anything more is added to the gradients.
  void reopen();
  /// Compares the ranks' weights in the second pass, and then once in a thousand.
  void check_replicas();
  /// Which parameters got a gradient on any rank, once the flags have been reduced.
  std::vector<bool> used_anywhere() const;

  std::string name_;
  World world_;
  ReducerOptions options_;

  std::vector<std::string> names_;
  std::vector<Tensor> params_;
  std::vector<autograd::Node*> leaves_;
  std::unordered_map<const autograd::Node*, size_t> indices_;

  Buckets buckets_;
  BucketSchedule schedule_;
  /// The reduction that is under way, if any.
  Reduction* reduction_ = nullptr;
  int64_t passes_ = 0;
  bool is_reduced_ = false;
  /// No pass has added to the last reduction's results. A step does not change that.
  bool holds_results_ = false;
};

}  // namespace wick::dist
