// The schedules of one optimiser, and their part of its state.
#pragma once

#include <optional>
#include <vector>

#include "wick/optim/check.h"
#include "wick/optim/schedule.h"

namespace wick::optim::detail {

/// Where a schedule stood when it was saved.
struct Position {
  int64_t epoch = 0;
  /// What LRScheduler::outline() gave. It is empty in the states of the first release.
  std::vector<int64_t> outline{};
  /// What LRScheduler::memory() gave.
  std::vector<double> memory{};

  static Position of(const LRScheduler& schedule);
  static Position read(StateReader& reader, const std::string& prefix);
  void write(StateDict& state, const std::string& prefix) const;
};

/// The optimiser and its schedules share it, so any of them may move or be destroyed first.
class ScheduleList {
 public:
  explicit ScheduleList(Optimizer* owner) : owner(owner) {}
  /// The optimiser's list. A wrapper shares the list of the optimiser inside it.
  static const std::shared_ptr<ScheduleList>& of(const Optimizer& optimizer);

  /// Throws if the optimiser has been destroyed.
  Optimizer& optimizer() const;
  /// Gives each of its groups these settings. If it refuses any, no group changes.
  void set_all(const std::vector<GroupSettings>& groups) const { optimizer().set_all_settings(groups); }
  bool empty() const { return slots_.empty() && waiting_.empty(); }

  void add(LRScheduler& schedule);
  void replace(const LRScheduler& moved, LRScheduler& schedule);
  void remove(const LRScheduler& schedule);
  /// Removes `part`, which `whole` drives from now on.
  void absorb(const LRScheduler& part, const LRScheduler& whole);
  /// Starts a new schedule: at epoch 0, or where a loaded state had one of its kind.
  void start(LRScheduler& schedule);
  /// A schedule has stepped, so the rates are no longer those of the state that was loaded.
  void note_step();

  /// Saves each position under `prefix` and its schedule's number.
  void write(StateDict& state, const std::string& prefix) const;
  static std::vector<Position> read(StateReader& reader, const std::string& prefix);
  // Both expect the optimiser to have the settings that were saved with the positions.
  void load(std::vector<Position> positions);
  void load(LRScheduler& schedule, const Position& position);

  Optimizer* owner;

 private:
  struct Slot {
    LRScheduler* schedule;
    /// The position that was loaded, which is kept until the next step.
    std::optional<Position> loaded{};
    /// The optimiser's settings from before the schedule started, while positions are waiting.
    std::vector<GroupSettings> found{};
  };

  Slot* find(const LRScheduler& schedule);
  /// Gives the schedule the first waiting position of its kind, if there is one.
  bool claim(Slot& slot);
  /// `settings` as the schedules, less `skipped`, would have made them from the initial rate.
  GroupSettings replayed(GroupSettings settings, int64_t group, const LRScheduler* skipped = nullptr) const;
  bool was_saved_at_another_length(const Slot& slot) const;
  void move_to_new_curves();

  /// The slots are in the order in which the schedules were made.
  std::vector<Slot> slots_;
  /// Loaded positions whose schedules have not been made yet.
  std::vector<Position> waiting_;
};

}  // namespace wick::optim::detail
