#include "wick/optim/fused.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "wick/base/trace.h"
#include "wick/optim/check.h"
#include "wick/optim/group.h"
#include "wick/optim/schedule_list.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/grad_mode.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/leaves.h"
#include "wick/tensor/modes.h"
#include "wick/tensor/rounded_copy.h"

namespace wick::optim::detail {
namespace {

constexpr const char* schedules_prefix = "schedules.";

std::string group_key(size_t group, std::string_view name) {
  return fmt::format("param_groups.{}.{}", group, name);
}
std::string state_key(size_t param, std::string_view name) { return fmt::format("state.{}.{}", param, name); }

Tensor real(double value) { return full({}, value, {.dtype = DType::float64}); }

constexpr int64_t settings_words = sizeof(Hyperparameters) / sizeof(int64_t);

/// Writes a row of `table` for each of `rows`, from row `first` on.
void upload(const std::vector<Hyperparameters>& rows, const Tensor& table, int64_t first = 0) {
  const Tensor host = empty({std::ssize(rows), settings_words}, {.dtype = DType::int64});
  std::memcpy(host.data_ptr(), rows.data(), rows.size() * sizeof(Hyperparameters));
  copy_into(table.slice(0, first, first + std::ssize(rows)), host);
}

std::vector<Hyperparameters> rows_of(const std::vector<FusedGroup>& groups) {
  std::vector<Hyperparameters> rows;
  rows.reserve(groups.size());
  for (const FusedGroup& group : groups) rows.push_back(group.scaled(group.settings()));
  return rows;
}

/// The state of parameter number `index`, which has none if it was never updated. It is copied as it is: the
/// next step gives it the type, device and order in memory that the parameter has then.
ParamState read_state(StateReader& reader, const Method& method, size_t index, const Shape& shape) {
  ParamState state;
  if (const std::string key = state_key(index, "remainder"); reader.contains(key))
    state.remainder = copy_of(reader.take_floating(key, shape));
  if (!reader.contains(state_key(index, "step"))) return state;
  state.step = full({}, reader.take_count(state_key(index, "step")), {.dtype = DType::int64});
  for (size_t i = 0; i < method.moments.size(); ++i) {
    const std::string key = state_key(index, method.moments[i].name);
    // A later moment is made only when a setting first asks for it.
    if (i > 0 && method.moments[i].asked_for_by != nullptr && !reader.contains(key)) continue;
    state.moments.at(i) = copy_of(reader.take_floating(key, shape));
  }
  return state;
}

}  // namespace

FusedOptimizer::FusedOptimizer(const Method& method, const Hyperparameters& defaults,
                               const std::vector<ParamGroup>& groups)
    : method_(&method), defaults_(std::make_unique<Hyperparameters>(defaults)) {
  bool has_params = false;
  for (const ParamGroup& group : groups) {
    FusedOptimizer::add_param_group(group);
    has_params = has_params || !group.params.empty();
  }
  if (!has_params) fail(method.name, "got no parameters, but needs at least one");
}

FusedOptimizer::FusedOptimizer(FusedOptimizer&& other) noexcept = default;
FusedOptimizer& FusedOptimizer::operator=(FusedOptimizer&& other) noexcept = default;
FusedOptimizer::~FusedOptimizer() = default;

void FusedOptimizer::add_param_group(const ParamGroup& group) {
  std::unordered_map<const TensorImpl*, size_t> group_of;
  for (size_t g = 0; g < groups_.size(); ++g) {
    for (const Tensor& param : groups_[g].params()) group_of.emplace(&impl(param), g);
  }
  for (size_t i = 0; i < group.params.size(); ++i) {
    const Tensor& param = group.params[i];
    const std::string name = fmt::format("parameter {} of group {}", i, groups_.size());
    check_floating(method_->name, {name, param});
    if (!param.is_leaf()) fail(method_->name, "{} is the result of an op, but must be a leaf", name);
    if (param.dim() < method_->least_dims) {
      fail(method_->name, "{} is {}, but must have {} dimensions or more; give it to another optimiser", name,
           param.shape(), method_->least_dims);
    }
    if (const auto [earlier, is_new] = group_of.emplace(&impl(param), groups_.size()); !is_new) {
      fail(method_->name, "{} was given before, in group {}, but this {} may be given only once", name,
           earlier->second, param.shape());
    }
  }
  Hyperparameters settings = *defaults_;
  settings.lr = group.lr.value_or(settings.lr);
  settings.momentum = group.momentum.value_or(settings.momentum);
  settings.weight_decay = group.weight_decay.value_or(settings.weight_decay);
  check_not_negative(method_->name, "lr_scale", group.lr_scale);
  method_->check(method_->name, settings);
  groups_.emplace_back(*method_, group.params, settings, group.lr_scale);
  tables_.clear();
  for (const Tensor& param : group.params) note_optimised(param);
  note_change();
}

void FusedOptimizer::step() {
  const trace::Span span("optimiser");
  const NoGrad no_grad;
  // Every group is checked before any is changed.
  for (FusedGroup& group : groups_) {
    group.prepare();
    if (group.device()) make_table(*group.device());
  }
  for (const Tensor& table : tables_) {
    std::vector<Slot> slots;
    for (int64_t g = 0; g < group_count(); ++g) {
      if (groups_[g].device() == table.device()) groups_[g].add_slots(g, slots);
    }
    if (!slots.empty()) (kernels<OptimKernels>(table.device()).*method_->kernel)(slots, table);
    for (const Slot& slot : slots) {
      if (slot.rounded.defined()) finish_rounded_copy(slot.param);
    }
  }
  for (const FusedGroup& group : groups_) group.unstage();
}

void FusedOptimizer::make_table(Device device) {
  if (std::ranges::count(tables_, device, &Tensor::device) > 0) return;
  const Tensor table = allocate({group_count(), settings_words}, DType::int64, device);
  upload(rows_of(groups_), table);
  tables_.push_back(table);
}

int64_t FusedOptimizer::group_count() const { return std::ssize(groups_); }

void FusedOptimizer::check_group(int64_t group) const {
  if (group < 0 || group >= group_count()) {
    fail(method_->name, "got group {}, but its groups are 0 to {}", group, group_count() - 1);
  }
}

const std::vector<Tensor>& FusedOptimizer::params(int64_t group) const {
  check_group(group);
  return groups_[group].params();
}

GroupSettings FusedOptimizer::settings(int64_t group) const {
  check_group(group);
  const Hyperparameters& values = groups_[group].settings();
  return {values.lr, values.momentum, values.weight_decay, groups_[group].initial_lr};
}

void FusedOptimizer::set_settings(int64_t group, const GroupSettings& settings) {
  check_group(group);
  change_settings(group, {settings});
}

void FusedOptimizer::set_all_settings(const std::vector<GroupSettings>& groups) {
  change_settings(0, groups);
}

void FusedOptimizer::change_settings(int64_t first, const std::vector<GroupSettings>& groups) {
  std::vector<Hyperparameters> changed;
  std::vector<Hyperparameters> rows;
  for (int64_t g = first; const GroupSettings& settings : groups) {
    const FusedGroup& group = groups_.at(g++);
    Hyperparameters& values = changed.emplace_back(group.settings());
    values.lr = settings.lr;
    values.momentum = settings.momentum;
    values.weight_decay = settings.weight_decay;
    check_not_negative(method_->name, "initial_lr", settings.initial_lr.value_or(0));
    method_->check(method_->name, values);
    rows.push_back(group.scaled(values));
  }
  for (const Tensor& table : tables_) upload(rows, table, first);
  for (size_t i = 0; i < groups.size(); ++i) {
    groups_[first + i].set_settings(changed[i]);
    groups_[first + i].initial_lr = groups[i].initial_lr;
  }
}

StateDict FusedOptimizer::state_dict() const {
  StateDict saved;
  size_t index = 0;
  for (size_t g = 0; g < groups_.size(); ++g) {
    const FusedGroup& group = groups_[g];
    saved.set(group_key(g, "size"), full({}, group.params().size(), {.dtype = DType::int64}));
    for (const auto& [name, value] : method_->settings)
      saved.set(group_key(g, name), real(group.settings().*value));
    if (group.initial_lr) saved.set(group_key(g, "initial_lr"), real(*group.initial_lr));
    for (const ParamState& state : group.states) {
      if (state.step.defined()) {
        saved.set(state_key(index, "step"), state.step.detach());
        for (size_t i = 0; i < method_->moments.size(); ++i) {
          const Tensor& moment = state.moments.at(i);
          if (moment.defined()) saved.set(state_key(index, method_->moments[i].name), moment.detach());
        }
      }
      if (state.remainder.defined()) saved.set(state_key(index, "remainder"), state.remainder.detach());
      ++index;
    }
  }
  ScheduleList::of(*this)->write(saved, schedules_prefix);
  return saved;
}

void FusedOptimizer::load_state_dict(const StateDict& state) {
  StateReader reader(method_->name, state);
  size_t saved_groups = 0;
  while (reader.contains(group_key(saved_groups, "size"))) ++saved_groups;
  if (saved_groups > 0 && saved_groups != groups_.size()) {
    fail("load_state_dict",
         "the state has {} parameter group{}, but this {} has {}: give it the same groups before loading",
         saved_groups, saved_groups == 1 ? "" : "s", method_->name, groups_.size());
  }
  std::vector<FusedGroup> loaded;
  size_t index = 0;
  for (size_t g = 0; g < groups_.size(); ++g) {
    const std::vector<Tensor>& params = groups_[g].params();
    if (const int64_t size = reader.take_count(group_key(g, "size")); size != std::ssize(params)) {
      fail("load_state_dict", "group {} has {} parameters in the state, but {} in this {}", g, size,
           params.size(), method_->name);
    }
    Hyperparameters settings;
    for (const auto& [name, value] : method_->settings) {
      settings.*value = reader.take_floating(group_key(g, name), {}).item();
    }
    method_->check("load_state_dict", settings);

    FusedGroup& group = loaded.emplace_back(*method_, params, settings, groups_[g].lr_scale());
    if (const std::string key = group_key(g, "initial_lr"); reader.contains(key)) {
      const double initial_lr = reader.take_floating(key, {}).item();
      check_not_negative("load_state_dict", key, initial_lr);
      group.initial_lr = initial_lr;
    }
    for (size_t i = 0; i < params.size(); ++i) {
      group.states[i] = read_state(reader, *method_, index++, params[i].shape());
    }
  }
  std::vector<Position> positions = ScheduleList::read(reader, schedules_prefix);
  reader.check_all_taken();
  for (const Tensor& table : tables_) upload(rows_of(loaded), table);
  for (size_t g = 0; g < groups_.size(); ++g) {
    groups_[g].set_settings(loaded[g].settings());
    groups_[g].initial_lr = loaded[g].initial_lr;
    groups_[g].states = std::move(loaded[g].states);
  }
  ScheduleList::of(*this)->load(std::move(positions));
  note_change();
}

}  // namespace wick::optim::detail
