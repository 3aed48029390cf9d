#include "wick/train/checkpoint/run_state.h"

#include <algorithm>
#include <array>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"
#include "wick/train/checkpoint/stored_head.h"

namespace wick::training {
namespace {

constexpr std::array<std::pair<const char*, int64_t RunState::*>, 6> counts = {{
    {"step", &RunState::step},
    {"epochs", &RunState::epochs},
    {"epoch_samples", &RunState::epoch_samples},
    {"epoch_steps", &RunState::epoch_steps},
    {"metrics_lines", &RunState::metrics_lines},
    {"threads", &RunState::threads},
}};

constexpr std::array<std::string_view, 3> task_names = {"multiclass", "multilabel", "other"};

/// What format 1 and the first runs of format 2 lack, as those runs had it.
StateDict with_defaults(const StateDict& stored) {
  StateDict state{{"switches", pack_texts({})},
                  {"task", pack_texts({})},
                  {"loader_seed", full({}, int64_t{0})},
                  {"epoch_steps", full({}, int64_t{0})},
                  {"directory", pack_texts({})},
                  {"model_settings", pack_texts({})},
                  {"drops_alpha", full({}, true)},
                  {"white_level", full({}, int64_t{65535})},
                  {"has_untrained_head", full({}, false)},
                  {"began_in_format_1", full({}, true)}};
  if (stored.contains("head"))
    state.set("head_ops", pack_texts({head_from_format_1(unpack_texts(stored.at("head")))}));
  for (const auto& [name, tensor] : stored) state.set(name, tensor);
  return state;
}

}  // namespace

std::string only_text(const Tensor& bytes) {
  const std::vector<std::string> texts = unpack_texts(bytes);
  return texts.empty() ? "" : texts.front();
}

Tensor pack_settings(const Settings& settings) {
  std::vector<std::string> names_and_values;
  for (const auto& [name, value] : settings) names_and_values.insert(names_and_values.end(), {name, value});
  return pack_texts(names_and_values);
}

Settings unpack_settings(const Tensor& bytes) {
  const std::vector<std::string> names_and_values = unpack_texts(bytes);
  Settings settings;
  for (size_t i = 0; i + 1 < names_and_values.size(); i += 2)
    settings.emplace_back(names_and_values[i], names_and_values[i + 1]);
  return settings;
}

std::string value_of(const Settings& settings, const std::string& name) {
  const auto found = std::ranges::find(settings, name, &Settings::value_type::first);
  return found == settings.end() ? "" : found->second;
}

std::string name_of(Task task) { return std::string(task_names.at(static_cast<size_t>(task))); }

std::optional<Task> task_named(const std::string& name) {
  const auto* const named = std::ranges::find(task_names, name);
  if (named == task_names.end()) return std::nullopt;
  return static_cast<Task>(named - task_names.begin());
}

StateDict RunState::state_dict() const {
  StateDict state{{"epoch_losses", tensor(epoch_losses)},
                  {"is_stopped", full({}, is_stopped)},
                  {"has_ended", full({}, has_ended)},
                  {"has_untrained_head", full({}, has_untrained_head)},
                  {"began_in_format_1", full({}, began_in_format_1)},
                  {"seconds", full({}, seconds, {DType::float64})},
                  {"switches", pack_texts(mode_changes)},
                  {"task", pack_texts({task ? name_of(*task) : ""})},
                  {"loader_seed", full({}, static_cast<int64_t>(loader_seed))},
                  {"settings", pack_settings(settings)},
                  {"directory", pack_texts({directory})},
                  {"classes", pack_texts(classes)},
                  {"model_name", pack_texts({model_name})},
                  {"head_ops", pack_texts({head})},
                  {"model_settings", pack_texts({model_settings})},
                  {"preprocessing", pack_texts({preprocessing})},
                  {"image_shape", tensor(std::vector<int64_t>(image_shape.begin(), image_shape.end()))},
                  {"rng_states", rng_states},
                  {"hyperparameters", hyperparameters}};
  for (const auto& [name, count] : counts) state.set(name, full({}, this->*count));
  if (confusion.defined()) state.set("confusion", confusion);
  if (read_options) {
    state.set("applies_exif", full({}, read_options->apply_exif_orientation));
    state.set("drops_alpha", full({}, read_options->drop_alpha));
    state.set("white_level", full({}, read_options->white_level.value_or(0)));
  }
  if (samples) {
    state.set("samples", full({}, samples->size));
    state.set("fingerprints", tensor(samples->fingerprints));
    state.set("subset", tensor(samples->subset));
    state.set("contents", tensor(samples->contents));
  }
  return state;
}

void RunState::load_state_dict(const StateDict& stored) {
  const StateDict state = with_defaults(stored);
  for (const auto& [name, count] : counts) {
    this->*count = state.at(name).item<int64_t>();
    if (this->*count < 0) fail("Run", "{} is {}, but must not be negative", name, this->*count);
  }
  epoch_losses = state.at("epoch_losses").to_vector<double>();
  is_stopped = state.at("is_stopped").item<bool>();
  has_ended = state.at("has_ended").item<bool>();
  has_untrained_head = state.at("has_untrained_head").item<bool>();
  began_in_format_1 = state.at("began_in_format_1").item<bool>();
  seconds = state.at("seconds").item();
  confusion = state.contains("confusion") ? state.at("confusion") : Tensor();
  rng_states = state.at("rng_states");
  if (rng_states.numel() == 0) fail("Run", "rng_states is empty, but needs a row for each rank");
  hyperparameters = state.at("hyperparameters");
  mode_changes = unpack_texts(state.at("switches"));
  task = task_named(only_text(state.at("task")));
  loader_seed = state.at("loader_seed").item<int64_t>();
  settings = unpack_settings(state.at("settings"));
  directory = only_text(state.at("directory"));
  classes = unpack_texts(state.at("classes"));
  model_name = only_text(state.at("model_name"));
  head = only_text(state.at("head_ops"));
  model_settings = only_text(state.at("model_settings"));
  preprocessing = only_text(state.at("preprocessing"));
  image_shape = Shape(state.at("image_shape").to_vector<int64_t>());
  read_options.reset();
  if (state.contains("applies_exif")) {
    read_options = {state.at("applies_exif").item<bool>(), state.at("drops_alpha").item<bool>()};
    if (const auto level = state.at("white_level").item<int64_t>(); level > 0)
      read_options->white_level = level;
  }
  samples.reset();
  if (state.contains("samples")) {
    samples = {state.at("samples").item<int64_t>(), state.at("fingerprints").to_vector<int64_t>(),
               state.at("subset").to_vector<int64_t>()};
    if (state.contains("contents")) samples->contents = state.at("contents").to_vector<int64_t>();
  }
}

}  // namespace wick::training
