// Data-parallel training in the manner of Horovod: a wrapper round the optimiser, and explicit broadcasts.
#pragma once

#include <memory>

#include "wick/dist/world.h"
#include "wick/optim/optimizer.h"

namespace wick::dist {

/// This type is known only to Wick.
class GradientReducer;

/// Gives `tensors`, such as a module's state_dict(), the values that they have on `root_rank`.
void broadcast_parameters(const StateDict& tensors, const World& world, int64_t root_rank = 0);
/// The same for settings and running state, which the other ranks need not have yet.
void broadcast_optimizer_state(optim::Optimizer& optimizer, const World& world, int64_t root_rank = 0);

struct DistributedOptimizerOptions {
  /// The op is avg or sum.
  ReduceOp op = ReduceOp::avg;
  /// Gradients are divided by this before they are averaged, and multiplied by it afterwards.
  double gradient_predivide_factor = 1;
  // These mean what they do for DataParallel.
  double bucket_cap_mb = 25;
  double first_bucket_cap_mb = 1;
};

/// While it lives, backward() returns with the gradients of `optimizer`'s parameters reduced over the ranks,
/// except under NoSync. `optimizer` must outlive it.
class DistributedOptimizer : public optim::Optimizer {
 public:
  DistributedOptimizer(optim::Optimizer& optimizer, const World& world,
                       const DistributedOptimizerOptions& options = {});

  /// Reduces the gradients, unless this step's last backward() has: those from under NoSync, or set by hand
  /// in place of a pass. step() begins with it. A gradient that is changed after that stays as it is.
  void synchronize();
  void step() override;
  void add_param_group(const optim::ParamGroup& group) override;

  void zero_grad() override { inner_->zero_grad(); }
  int64_t group_count() const override { return inner_->group_count(); }
  const std::vector<Tensor>& params(int64_t group) const override { return inner_->params(group); }
  optim::GroupSettings settings(int64_t group) const override { return inner_->settings(group); }
  void set_settings(int64_t group, const optim::GroupSettings& settings) override {
    inner_->set_settings(group, settings);
  }
  StateDict state_dict() const override { return inner_->state_dict(); }
  void load_state_dict(const StateDict& state) override { inner_->load_state_dict(state); }

 private:
  const optim::Optimizer* wrapped_optimizer() const override { return inner_; }
  void adopt_new_groups();

  optim::Optimizer* inner_;
  /// A lone process has none.
  std::shared_ptr<GradientReducer> reducer_;
  int64_t adopted_groups_ = 0;
};

}  // namespace wick::dist
