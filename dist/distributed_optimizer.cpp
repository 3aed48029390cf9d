#include "wick/dist/distributed_optimizer.h"

#include "wick/dist/data_parallel/coalesced_broadcast.h"
#include "wick/dist/data_parallel/reducer.h"
#include "wick/dist/data_parallel/replica_checks.h"
#include "wick/dist/host_collectives.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"

namespace wick::dist {
namespace {

constexpr std::string_view name = "DistributedOptimizer";

void check_root(std::string_view op, const World& world, int64_t root_rank) {
  if (root_rank < 0 || root_rank >= world.size())
    fail(op, "root_rank is {}, but the ranks are 0 to {}", root_rank, world.size() - 1);
}

}  // namespace

void broadcast_parameters(const StateDict& tensors, const World& world, int64_t root_rank) {
  constexpr std::string_view op = "broadcast_parameters";
  check_root(op, world, root_rank);
  for (const auto& [key, tensor] : tensors) check_defined(op, {key, tensor});
  if (world.size() == 1) return;
  check_same_tensors(op, world, tensors);
  CoalescedBroadcast(tensors).broadcast(world, root_rank);
  for (const auto& [key, tensor] : tensors) mark_changed(tensor);
}

void broadcast_optimizer_state(optim::Optimizer& optimizer, const World& world, int64_t root_rank) {
  check_root("broadcast_optimizer_state", world, root_rank);
  if (world.size() == 1) return;
  // The root loads too, so that all ranks run their captured steps plainly together.
  optimizer.load_state_dict(broadcast_state(world, optimizer.state_dict(), root_rank));
}

DistributedOptimizer::DistributedOptimizer(optim::Optimizer& optimizer, const World& world,
                                           const DistributedOptimizerOptions& options)
    : inner_(&optimizer) {
  const ReducerOptions reduction{
      {options.first_bucket_cap_mb, options.bucket_cap_mb}, options.op, options.gradient_predivide_factor};
  reduction.check(name);
  if (world.size() > 1) reducer_ = std::make_shared<GradientReducer>(name, world, reduction);
  adopt_new_groups();
}

void DistributedOptimizer::adopt_new_groups() {
  if (!reducer_) return;
  StateDict added;
  for (int64_t group = adopted_groups_; group < inner_->group_count(); ++group) {
    for (size_t i = 0; const Tensor& param : inner_->params(group))
      added.set(fmt::format("parameter {} of group {}", i++, group), param);
  }
  reducer_->add(added);
  adopted_groups_ = inner_->group_count();
}

void DistributedOptimizer::add_param_group(const optim::ParamGroup& group) {
  inner_->add_param_group(group);
  adopt_new_groups();
}

void DistributedOptimizer::synchronize() {
  if (!reducer_) return;
  if (adopted_groups_ != inner_->group_count()) {
    fail(name, "group {} was added to the optimiser inside, but must be added to this one to be reduced",
         adopted_groups_);
  }
  reducer_->synchronize();
}

void DistributedOptimizer::step() {
  synchronize();
  inner_->step();
  if (reducer_) reducer_->note_step();
}

}  // namespace wick::dist
