#include "wick/train/checkpoint/model_modes.h"

#include <algorithm>
#include <iterator>

namespace wick::training {
namespace {

std::string gradient_mode(bool requires_grad, const std::string& name) {
  return (requires_grad ? "thawed " : "frozen ") + name;
}

std::string module_mode(bool is_training, const std::string& name) {
  return (is_training ? "train " : "eval ") + name;
}

}  // namespace

std::set<std::string> ModelModes::read() const {
  std::set<std::string> modes;
  for (const auto& [name, parameter] : model_.named_parameters())
    modes.insert(gradient_mode(parameter.requires_grad(), name));
  for (const auto& [name, module] : model_.named_modules())
    modes.insert(module_mode(module.is_training(), name));
  return modes;
}

std::vector<std::string> ModelModes::changes() const {
  std::vector<std::string> changed;
  std::ranges::set_difference(read(), at_start_, std::back_inserter(changed));
  return changed;
}

void ModelModes::apply(const std::vector<std::string>& changes) const {
  const std::set<std::string> changed(changes.begin(), changes.end());
  for (const auto& [name, parameter] : model_.named_parameters()) {
    const bool other = !parameter.requires_grad();
    if (changed.contains(gradient_mode(other, name))) parameter.requires_grad_(other);
  }
  // A parent sets its children too, so each module's mode is settled before any is set.
  std::vector<std::pair<nn::Module*, bool>> modes;
  for (const auto& [name, module] : model_.named_modules()) {
    const bool mode = module.is_training();
    modes.emplace_back(&module, changed.contains(module_mode(!mode, name)) ? !mode : mode);
  }
  for (const auto& [module, mode] : modes) {
    if (module->is_training() != mode) module->train(mode);
  }
}

}  // namespace wick::training
