#include "wick/optim/optimizer.h"

#include "wick/optim/schedule_list.h"
#include "wick/tensor/error.h"
#include "wick/tensor/leaves.h"

namespace wick::optim {
namespace {

void announce(const Optimizer& optimizer) {
  add_optimiser(&optimizer, [&optimizer] {
    for (int64_t group = 0; group < optimizer.group_count(); ++group) {
      for (const Tensor& param : optimizer.params(group)) note_optimised(param);
    }
  });
}

}  // namespace

Optimizer::Optimizer() : schedule_list_(std::make_shared<detail::ScheduleList>(this)) { announce(*this); }

Optimizer::Optimizer(Optimizer&& other) noexcept : Optimizer() { *this = std::move(other); }

Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
  remove_optimiser(&other);
  announce(*this);
  // After `sgd = SGD(...)`, the schedules of `sgd` drive the new optimiser.
  if (other.schedule_list_->empty()) return *this;
  std::swap(schedule_list_, other.schedule_list_);
  schedule_list_->owner = this;
  other.schedule_list_->owner = &other;
  return *this;
}

Optimizer::~Optimizer() {
  remove_optimiser(this);
  schedule_list_->owner = nullptr;
}

void Optimizer::zero_grad() {
  for (int64_t group = 0; group < group_count(); ++group) {
    for (const Tensor& param : params(group)) param.set_grad({});
  }
}

void Optimizer::set_lr(double lr, std::optional<int64_t> group) {
  if (!group) {
    std::vector<GroupSettings> groups;
    for (int64_t each = 0; each < group_count(); ++each) groups.emplace_back(settings(each)).lr = lr;
    return set_all_settings(groups);
  }
  GroupSettings changed = settings(*group);
  changed.lr = lr;
  set_settings(*group, changed);
}

void Optimizer::set_all_settings(const std::vector<GroupSettings>& groups) {
  std::vector<GroupSettings> before;
  try {
    for (int64_t group = 0; group < std::ssize(groups); ++group) {
      before.push_back(settings(group));
      set_settings(group, groups[group]);
    }
  } catch (const Error&) {
    for (int64_t group = 0; group < std::ssize(before); ++group) set_settings(group, before[group]);
    throw;
  }
}

}  // namespace wick::optim
