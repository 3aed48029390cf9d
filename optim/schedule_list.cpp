#include "wick/optim/schedule_list.h"

#include <algorithm>

#include "wick/optim/rates.h"
#include "wick/tensor/creation.h"

namespace wick::optim::detail {

Position Position::of(const LRScheduler& schedule) {
  return {schedule.last_epoch(), schedule.outline(), schedule.memory()};
}

Position Position::read(StateReader& reader, const std::string& prefix) {
  Position position{.epoch = reader.take_count(prefix + "last_epoch")};
  // Loading may go through every epoch again.
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  if (position.epoch > most)
    fail("load_state_dict", "\"{}last_epoch\" is {}, but must be at most {}", prefix, position.epoch, most);
  if (reader.contains(prefix + "outline")) position.outline = reader.take_integers(prefix + "outline");
  if (reader.contains(prefix + "memory")) position.memory = reader.take_reals(prefix + "memory");
  return position;
}

void Position::write(StateDict& state, const std::string& prefix) const {
  state.set(prefix + "last_epoch", full({}, epoch, {.dtype = DType::int64}));
  if (!outline.empty()) state.set(prefix + "outline", tensor(outline));
  if (!memory.empty()) state.set(prefix + "memory", tensor(memory));
}

const std::shared_ptr<ScheduleList>& ScheduleList::of(const Optimizer& optimizer) {
  const Optimizer* const inner = optimizer.wrapped_optimizer();
  return inner != nullptr ? of(*inner) : optimizer.schedule_list_;
}

Optimizer& ScheduleList::optimizer() const {
  if (owner == nullptr) fail("schedule", "its optimiser has been destroyed, but must outlive it");
  return *owner;
}

ScheduleList::Slot* ScheduleList::find(const LRScheduler& schedule) {
  const auto slot = std::ranges::find(slots_, &schedule, &Slot::schedule);
  return slot != slots_.end() ? &*slot : nullptr;
}

void ScheduleList::add(LRScheduler& schedule) {
  slots_.push_back({.schedule = &schedule});
  if (!waiting_.empty()) slots_.back().found = settings_of(optimizer());
}

void ScheduleList::replace(const LRScheduler& moved, LRScheduler& schedule) {
  if (Slot* const slot = find(moved)) slot->schedule = &schedule;
}

void ScheduleList::remove(const LRScheduler& schedule) {
  std::erase_if(slots_, [&](const Slot& slot) { return slot.schedule == &schedule; });
}

void ScheduleList::absorb(const LRScheduler& part, const LRScheduler& whole) {
  Slot* const inner = find(part);
  Slot* const outer = find(whole);
  if (inner == nullptr) return;
  if (inner->loaded) waiting_.insert(waiting_.begin(), *inner->loaded);
  // The whole takes the slot of its oldest part, and keeps the settings from before that part started.
  if (inner < outer) {
    *inner = {.schedule = outer->schedule, .found = inner->found};
    slots_.erase(slots_.begin() + (outer - slots_.data()));
  } else {
    remove(part);
  }
}

bool ScheduleList::claim(Slot& slot) {
  const int64_t kind = slot.schedule->outline().front();
  const auto position = std::ranges::find_if(waiting_, [&](const Position& saved) {
    return saved.outline.empty() || saved.outline.front() == kind;
  });
  if (position == waiting_.end()) return false;
  slot.loaded = *position;
  slot.schedule->last_epoch_ = position->epoch;
  slot.schedule->recall(position->memory);
  waiting_.erase(position);
  return true;
}

void ScheduleList::start(LRScheduler& schedule) {
  schedule.move_to(0);
  Slot& slot = *find(schedule);
  if (!claim(slot)) return;
  set_all(slot.found);
  move_to_new_curves();
}

void ScheduleList::note_step() {
  for (Slot& slot : slots_) slot.loaded.reset();
}

void ScheduleList::write(StateDict& state, const std::string& prefix) const {
  int number = 0;
  const auto write_next = [&](const Position& position) {
    position.write(state, fmt::format("{}{}.", prefix, number++));
  };
  for (const Slot& slot : slots_) write_next(Position::of(*slot.schedule));
  std::ranges::for_each(waiting_, write_next);
}

std::vector<Position> ScheduleList::read(StateReader& reader, const std::string& prefix) {
  std::vector<Position> positions;
  const auto next = [&] { return fmt::format("{}{}.", prefix, positions.size()); };
  while (reader.contains(next() + "last_epoch")) positions.push_back(Position::read(reader, next()));
  return positions;
}

void ScheduleList::load(std::vector<Position> positions) {
  waiting_ = std::move(positions);
  for (Slot& slot : slots_) {
    claim(slot);
    slot.found = settings_of(optimizer());
  }
  move_to_new_curves();
}

void ScheduleList::load(LRScheduler& schedule, const Position& position) {
  schedule.last_epoch_ = position.epoch;
  schedule.recall(position.memory);
  if (Slot* const slot = find(schedule)) slot->loaded = position;
  move_to_new_curves();
}

GroupSettings ScheduleList::replayed(GroupSettings settings, int64_t group,
                                     const LRScheduler* skipped) const {
  const double initial = initial_lr(settings);
  settings.lr = initial;
  for (const Slot& slot : slots_) {
    for (int64_t epoch = 0; slot.schedule != skipped && epoch <= slot.schedule->last_epoch(); ++epoch)
      slot.schedule->adjust(settings, group, epoch);
  }
  // OneCycleLR brings rates of its own. The state's scale is kept, as a Run applies a new --lr afterwards.
  if (initial_lr(settings) > 0) settings.lr *= initial / initial_lr(settings);
  settings.initial_lr = initial;
  return settings;
}

bool ScheduleList::was_saved_at_another_length(const Slot& slot) const {
  if (!slot.loaded) return false;
  if (!slot.loaded->outline.empty()) return slot.loaded->outline != slot.schedule->outline();
  // Without an outline, only the rate can show another length. A rate that was set by hand must stay.
  for (int64_t group = 0; const GroupSettings& saved : settings_of(optimizer())) {
    const double unscheduled = replayed(saved, group, slot.schedule).lr;
    if (!is_same_rate(saved.lr, replayed(saved, group++).lr, initial_lr(saved)) &&
        (saved.lr == 0 || slot.schedule->fits_some_length(unscheduled, saved.lr, slot.loaded->epoch))) {
      return true;
    }
  }
  return false;
}

void ScheduleList::move_to_new_curves() {
  std::vector<GroupSettings> groups = settings_of(optimizer());
  try {
    if (std::ranges::none_of(slots_, [&](const Slot& slot) { return was_saved_at_another_length(slot); }))
      return;
    for (int64_t group = 0; group < std::ssize(groups); ++group)
      groups[group] = replayed(groups[group], group);
    set_all(groups);
  } catch (const Error&) {
    // The position is past the new end, which the next step reports if there is one.
    return;
  }
}

}  // namespace wick::optim::detail
