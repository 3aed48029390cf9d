// The parts of a Model that loading its weights and storing its settings need.
#pragma once

#include "wick/nn/models/auxiliary_heads.h"

namespace wick::nn::models {

struct ModelAccess {
  static std::vector<detail::AuxiliaryHeads::Branch> auxiliary_branches(const Model& model) {
    return model.auxiliary_ ? model.auxiliary_->branches : std::vector<detail::AuxiliaryHeads::Branch>();
  }
  static bool knows_transform_input(const Model& model) { return model.transform_input_.has_value(); }
  static std::map<std::string, double>& replaced_eps(Model& model) { return model.replaced_eps_; }
};

/// What the keys of `part` start with in the state of `model`, such as "fc.".
inline std::string key_prefix(const Model& model, const Module& part) {
  return part.path().substr(model.path().empty() ? 0 : model.path().size() + 1) + ".";
}

}  // namespace wick::nn::models
