// Loading a model's weights strictly but for its heads, and saving them with all that loading needs.
#include <algorithm>

#include "wick/nn/class_names.h"
#include "wick/nn/models/model_access.h"
#include "wick/nn/models/pretrained/translate.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/models/untrained_head.h"
#include "wick/nn/repr.h"
#include "wick/nn/unwrapped.h"
#include "wick/nn/weights_file.h"
#include "wick/tensor/check.h"

namespace wick::nn::models {
namespace {

/// A key that is there both with and without wrappers keeps them, and so is reported.
StateDict without_wrappers(const StateDict& state) {
  StateDict bare;
  for (const auto& [key, tensor] : state) {
    const std::string name = unwrapped(key);
    bare.set(state.contains(name) || bare.contains(name) ? key : name, tensor);
  }
  return bare;
}

/// The entries of `state` that belong to `part`, under the part's own keys.
StateDict entries_of(const StateDict& state, const Model& model, const Module& part) {
  const std::string prefix = key_prefix(model, part);
  StateDict entries;
  for (const auto& [key, tensor] : state) {
    if (key.starts_with(prefix)) entries.set(key.substr(prefix.size()), tensor);
  }
  return entries;
}

/// Puts the part's own weights in the place of those given, so that a strict load judges only the rest.
void keep_own(StateDict& state, const Model& model, const Module& part) {
  const std::string prefix = key_prefix(model, part);
  for (const auto& [key, tensor] : entries_of(state, model, part)) state.erase(prefix + key);
  for (const auto& [key, tensor] : part.state_dict()) state.set(prefix + key, tensor.clone());
}

void load_backbone(Model& model, StateDict state) {
  keep_own(state, model, model.head());
  for (const auto& branch : ModelAccess::auxiliary_branches(model)) {
    const bool is_given = !entries_of(state, model, *branch.layers).empty();
    keep_own(state, model, is_given ? *branch.head : *branch.layers);
  }
  model.load_state_dict(state);
}

bool load_if_it_fits(const Model& model, Layer& head, const StateDict& state) try {
  const StateDict own = head.state_dict();
  const StateDict given = entries_of(state, model, head);
  // Otherwise load_state_dict would take one layer of a larger head for this one.
  if (!own.empty() && !given.contains(own.begin()->first)) return false;
  head.load_state_dict(given);
  return true;
} catch (const Error&) {
  return false;
}

/// Weights load even if no transform of Wick's is their processor's.
std::shared_ptr<const Preprocessing> preprocessing_of(const pretrained::Source& source) try {
  const std::optional<Preprocessing> stated = source.preprocessing();
  return stated ? std::make_shared<const Preprocessing>(*stated) : nullptr;
} catch (const Error&) {
  return nullptr;
}

}  // namespace

bool Model::load_pretrained(const std::filesystem::path& source, const LoadFileOptions& options) {
  const pretrained::Source found("load_pretrained", source);
  pretrained::Translation given{
      without_wrappers(load_weights("load_pretrained", found.file, state_dict(), options)),
      found.settings.value_or(Settings())};
  // Only its author knows which architecture a program's own model has.
  const bool is_ready_made = image_size_ != 0 || dynamic_cast<const ResNet*>(this) != nullptr;
  try {
    if (is_ready_made)
      given = pretrained::translate(found, given.state, state_dict(), transform_input_.has_value());
    load_backbone(*this, given.state);
  } catch (const Error& error) {
    fail("load_pretrained", "{} is not for this {}; {}", source.string(), repr::type_name(*this),
         error.what());
  }
  apply_settings(*this, given.settings);
  preprocessing_ = preprocessing_of(found);

  const auto pass_over_head = [&](std::string_view reason) {
    untrained_head_ =
        std::make_shared<detail::UntrainedHead>(head(), fmt::format("the pretrained head {}", reason));
    return false;
  };
  if (!class_names().empty() && found.class_names != class_names())
    return pass_over_head("is not for its classes");
  if (!load_if_it_fits(*this, head(), given.state)) {
    return pass_over_head(entries_of(given.state, *this, head()).empty()
                              ? "is missing, or takes other features"
                              : "has other layers, or another number of classes");
  }
  for (Layer* const auxiliary : auxiliary_heads()) load_if_it_fits(*this, *auxiliary, given.state);
  return true;
}

void Model::save_pretrained(const std::filesystem::path& path) {
  Settings settings = settings_of(*this);
  if (preprocessing_) settings.preprocessing = *preprocessing_;
  save_with_class_names(*this, path, {{settings_key, to_json(settings)}});
}

}  // namespace wick::nn::models
