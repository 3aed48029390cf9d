#include "wick/optim/rates.h"

#include "wick/tensor/creation.h"

namespace wick::optim::detail {

std::vector<GroupSettings> settings_of(const Optimizer& optimizer) {
  std::vector<GroupSettings> groups;
  groups.reserve(optimizer.group_count());
  for (int64_t group = 0; group < optimizer.group_count(); ++group) {
    GroupSettings& settings = groups.emplace_back(optimizer.settings(group));
    settings.initial_lr = initial_lr(settings);
  }
  return groups;
}

void write_rates(const Optimizer& optimizer, StateDict& state, const std::string& prefix) {
  std::vector<double> lrs;
  std::vector<double> initial_lrs;
  std::vector<double> momenta;
  for (const GroupSettings& settings : settings_of(optimizer)) {
    lrs.push_back(settings.lr);
    initial_lrs.push_back(initial_lr(settings));
    momenta.push_back(settings.momentum);
  }
  state.set(prefix + "lr", tensor(lrs));
  state.set(prefix + "initial_lr", tensor(initial_lrs));
  state.set(prefix + "momentum", tensor(momenta));
}

void read_rates(StateReader& reader, const std::string& prefix, std::vector<GroupSettings>& groups) {
  const auto per_group = [&](const char* key) {
    return reader.take_floating(prefix + key, {std::ssize(groups)}).to_vector<double>();
  };
  const std::vector<double> lrs = per_group("lr");
  const std::vector<double> initial_lrs = per_group("initial_lr");
  const std::vector<double> momenta = per_group("momentum");
  for (size_t group = 0; group < groups.size(); ++group) {
    groups[group].lr = lrs[group];
    groups[group].initial_lr = initial_lrs[group];
    groups[group].momentum = momenta[group];
  }
}

}  // namespace wick::optim::detail
