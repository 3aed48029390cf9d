// What schedules and training loops ask of an optimiser. One can wrap another.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "wick/tensor/state_dict.h"

namespace wick::optim {

namespace detail {
class ScheduleList;
}

/// Parameters that share their settings. Those not given come from the optimiser's options.
struct ParamGroup {
  std::vector<Tensor> params{};
  std::optional<double> lr{};
  /// For Adam, this is the first beta.
  std::optional<double> momentum{};
  std::optional<double> weight_decay{};
  /// The group moves at this multiple of its rate. lr() and schedules see the rate without it, so whatever
  /// they do, the groups keep their ratios.
  double lr_scale = 1;
};

/// The settings of a group that may change during training.
struct GroupSettings {
  double lr = 0;
  /// For Adam, this is the first beta.
  double momentum = 0;
  double weight_decay = 0;
  /// The rate that schedules start from. The first schedule that is made records it.
  std::optional<double> initial_lr{};
};

class Optimizer {
 public:
  virtual ~Optimizer();

  /// Updates the parameters that have a gradient.
  virtual void step() = 0;
  /// Makes every gradient undefined, so that the next backward pass writes instead of adding.
  virtual void zero_grad();

  virtual void add_param_group(const ParamGroup& group) = 0;
  virtual int64_t group_count() const = 0;
  virtual const std::vector<Tensor>& params(int64_t group) const = 0;
  virtual GroupSettings settings(int64_t group) const = 0;
  virtual void set_settings(int64_t group, const GroupSettings& settings) = 0;

  double lr(int64_t group = 0) const { return settings(group).lr; }
  /// Sets the rate of one group, or by default of all.
  void set_lr(double lr, std::optional<int64_t> group = {});

  /// The settings and the running state, whose tensors are not copied. A parameter's key is its index. Wick's
  /// optimisers add the positions of their schedules.
  virtual StateDict state_dict() const = 0;
  /// Checks all of `state` before it changes anything.
  virtual void load_state_dict(const StateDict& state) = 0;

 protected:
  Optimizer();
  // Schedules follow an optimiser that moves.
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;

 private:
  friend class detail::ScheduleList;

  /// The optimiser whose settings and state this one merely hands on, if any.
  virtual const Optimizer* wrapped_optimizer() const { return nullptr; }
  /// Gives every group its settings. If any are refused, no group changes.
  virtual void set_all_settings(const std::vector<GroupSettings>& groups);

  std::shared_ptr<detail::ScheduleList> schedule_list_;
};

}  // namespace wick::optim
