#include "wick/optim/whole_state.h"

#include <algorithm>

#include "wick/optim/fused.h"
#include "wick/optim/rates.h"
#include "wick/optim/schedule_list.h"

namespace wick::optim {
namespace {

using namespace detail;

/// A user's optimiser may wrap one of Wick's, whose state has "schedules.".
constexpr const char* prefix = "outer_schedules.";

bool saves_its_schedules(const ScheduleList& list) {
  return dynamic_cast<FusedOptimizer*>(list.owner) != nullptr;
}

}  // namespace

StateDict WholeState::state_dict() const {
  StateDict state = optimizer_->state_dict();
  if (const ScheduleList& list = *ScheduleList::of(*optimizer_);
      !saves_its_schedules(list) && !list.empty()) {
    list.write(state, prefix);
    write_rates(*optimizer_, state, prefix);
  }
  return state;
}

void WholeState::load_state_dict(const StateDict& state) {
  ScheduleList& list = *ScheduleList::of(*optimizer_);
  if (saves_its_schedules(list)) return optimizer_->load_state_dict(state);
  StateDict own;
  StateDict added;
  for (const auto& [key, tensor] : state) (key.starts_with(prefix) ? added : own).set(key, tensor);
  StateReader reader("schedule", added);
  std::vector<Position> positions = ScheduleList::read(reader, prefix);
  optimizer_->load_state_dict(own);
  if (!added.empty()) {
    std::vector<GroupSettings> groups = settings_of(*optimizer_);
    read_rates(reader, prefix, groups);
    list.set_all(groups);
  }
  list.load(std::move(positions));
}

bool WholeState::adopt_schedule(const StateDict& state) {
  std::vector<GroupSettings> groups = settings_of(*optimizer_);
  if (!std::ranges::equal(state.at("lr").to_vector<double>(), groups, {}, {}, &GroupSettings::lr))
    return false;
  StateReader reader("schedule", state);
  const Position position = Position::read(reader, "");
  read_rates(reader, "", groups);
  ScheduleList::of(*optimizer_)->set_all(groups);
  ScheduleList::of(*optimizer_)->load({position});
  return true;
}

}  // namespace wick::optim
