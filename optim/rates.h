// The settings of all of an optimiser's groups, as schedules read, write and save them.
#pragma once

#include <vector>

#include "wick/optim/check.h"
#include "wick/optim/optimizer.h"

namespace wick::optim::detail {

inline double initial_lr(const GroupSettings& settings) { return settings.initial_lr.value_or(settings.lr); }

/// Whether two rates differ only by the rounding of a schedule that began at `initial`.
inline bool is_same_rate(double a, double b, double initial) { return std::abs(a - b) <= 1e-10 * initial; }

/// The settings of every group, each with its `initial_lr` filled in.
std::vector<GroupSettings> settings_of(const Optimizer& optimizer);

/// Saves the settings that schedules change, with one element for each group.
void write_rates(const Optimizer& optimizer, StateDict& state, const std::string& prefix);
/// Reads what write_rates() saved into `groups`.
void read_rates(StateReader& reader, const std::string& prefix, std::vector<GroupSettings>& groups);

}  // namespace wick::optim::detail
