// The base of Wick's optimisers, which updates all of a device's parameters in one pass.
#pragma once

#include <memory>

#include "wick/optim/optimizer.h"

namespace wick::optim::detail {

struct Method;
struct Hyperparameters;
class FusedGroup;

/// A parameter's state is made at its first step, and follows it to another device or
/// type. The state of a bfloat16 parameter is float32, and includes what rounding the parameter lost.
class FusedOptimizer : public Optimizer {
 public:
  FusedOptimizer(FusedOptimizer&& other) noexcept;
  FusedOptimizer& operator=(FusedOptimizer&& other) noexcept;
  ~FusedOptimizer() override;

  void step() override;
  void add_param_group(const ParamGroup& group) override;
  int64_t group_count() const override;
  const std::vector<Tensor>& params(int64_t group) const override;
  GroupSettings settings(int64_t group) const override;
  void set_settings(int64_t group, const GroupSettings& settings) override;
  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 protected:
  FusedOptimizer(const Method& method, const Hyperparameters& defaults,
                 const std::vector<ParamGroup>& groups);

 private:
  void set_all_settings(const std::vector<GroupSettings>& groups) override;
  /// Checks the settings of the groups from `first` on, and uploads them at once, so that a captured step
  /// sees them.
  void change_settings(int64_t first, const std::vector<GroupSettings>& groups);
  /// Does nothing if `device` has one.
  void make_table(Device device);
  void check_group(int64_t group) const;

  const Method* method_;
  std::unique_ptr<const Hyperparameters> defaults_;
  std::vector<FusedGroup> groups_;
  /// For each device that has had a step, every group's settings as the kernels read them.
  std::vector<Tensor> tables_;
};

}  // namespace wick::optim::detail
