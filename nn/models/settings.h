// What a model's weights depend on, but their shapes do not show. Files keep it as JSON, such as
// {"image_size": 224, "transform_input": false, "eps": 1e-06, "other_eps": {"classifier.0": 1e-12}}.
#pragma once

#include "wick/nn/models/model.h"
#include "wick/nn/models/pretrained_config.h"

namespace wick::nn::models {

/// Their key in the metadata of a file of weights.
inline constexpr const char* settings_key = "wick_model_settings";

struct Settings {
  int64_t image_size = 0;
  std::optional<bool> transform_input{};
  /// That of every batch norm and layer norm outside the heads. Without one, they keep their family's.
  std::optional<double> eps{};
  /// The exceptions, by path.
  std::map<std::string, double> other_eps{};
  std::optional<Preprocessing> preprocessing{};
};

/// All but the preprocessing, which is its user's choice.
Settings settings_of(Model& model);
/// The image size and the preprocessing are left to the caller.
void apply_settings(Model& model, const Settings& settings);

std::string to_json(const Settings& settings);
Settings parse_settings(const std::string& json);
/// For a person, such as "224 x 224, epsilon 1e-05".
std::string describe(const Settings& settings);
/// Those that Wick stored in a file of weights or in a run's checkpoint.
std::optional<Settings> stored_settings(const std::filesystem::path& file);

}  // namespace wick::nn::models
