#include "wick/train/run_state.h"

#include <array>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/train/share.h"

namespace wick::training {
namespace {

constexpr std::array<std::pair<const char*, int64_t RunState::*>, 5> counts = {{
    {"step", &RunState::step},
    {"epochs", &RunState::epochs},
    {"epoch_samples", &RunState::epoch_samples},
    {"metrics_lines", &RunState::metrics_lines},
    {"threads", &RunState::threads},
}};

std::string only_text(const Tensor& bytes) {
  const std::vector<std::string> texts = unpack_texts(bytes);
  return texts.empty() ? "" : texts.front();
}

}  // namespace

StateDict RunState::state_dict() const {
  std::vector<std::string> names_and_values;
  for (const auto& [name, value] : settings) names_and_values.insert(names_and_values.end(), {name, value});
  StateDict state{{"epoch_losses", tensor(epoch_losses)},
                  {"is_stopped", full({}, is_stopped)},
                  {"has_ended", full({}, has_ended)},
                  {"seconds", full({}, seconds, {DType::float64})},
                  {"settings", pack_texts(names_and_values)},
                  {"classes", pack_texts(classes)},
                  {"model_name", pack_texts({model_name})},
                  {"head", pack_texts(head)},
                  {"preprocessing", pack_texts({preprocessing})},
                  {"image_shape", tensor(std::vector<int64_t>(image_shape.begin(), image_shape.end()))},
                  {"applies_exif", full({}, applies_exif)},
                  {"rng_states", rng_states},
                  {"hyperparameters", hyperparameters}};
  for (const auto& [name, count] : counts) state.set(name, full({}, this->*count));
  if (confusion.defined()) state.set("confusion", confusion);
  return state;
}

/// Old checkpoints must go on opening, so a key that is added from now on needs a default here.
void RunState::load_state_dict(const StateDict& state) {
  for (const auto& [name, count] : counts) {
    this->*count = state.at(name).item<int64_t>();
    if (this->*count < 0) fail("Run", "{} is {}, but must not be negative", name, this->*count);
  }
  epoch_losses = state.at("epoch_losses").to_vector<double>();
  is_stopped = state.at("is_stopped").item<bool>();
  has_ended = state.at("has_ended").item<bool>();
  seconds = state.at("seconds").item();
  confusion = state.contains("confusion") ? state.at("confusion") : Tensor();
  rng_states = state.at("rng_states");
  if (rng_states.numel() == 0) fail("Run", "rng_states is empty, but needs a row for each rank");
  hyperparameters = state.at("hyperparameters");
  const std::vector<std::string> names_and_values = unpack_texts(state.at("settings"));
  settings.clear();
  for (size_t i = 0; i + 1 < names_and_values.size(); i += 2)
    settings.emplace_back(names_and_values[i], names_and_values[i + 1]);
  classes = unpack_texts(state.at("classes"));
  model_name = only_text(state.at("model_name"));
  head = unpack_texts(state.at("head"));
  preprocessing = only_text(state.at("preprocessing"));
  image_shape = Shape(state.at("image_shape").to_vector<int64_t>());
  applies_exif = state.at("applies_exif").item<bool>();
}

}  // namespace wick::training
