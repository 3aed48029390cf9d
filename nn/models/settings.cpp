#include "wick/nn/models/settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "wick/nn/batch_norm.h"
#include "wick/nn/models/model_access.h"
#include "wick/nn/normalization.h"
#include "wick/tensor/check.h"
#include "wick/tensor/io/checkpoint_format.h"
#include "wick/tensor/io/metadata.h"

namespace wick::nn::models {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Preprocessing, crop_size, resize_size, keeps_proportions, is_bicubic,
                                   crop_rounds_down, mean, std)

namespace {

using Json = nlohmann::json;

constexpr std::string_view op = "the model's settings";
constexpr int64_t longest_side = 65536;

/// Calls `visit` with the path and the layer of each norm. A head's belong to whoever made the head.
template <class Visit>
void for_each_norm(Model& model, const Visit& visit) {
  std::vector<std::string> heads{key_prefix(model, model.head())};
  for (const Layer* head : model.auxiliary_heads()) heads.push_back(key_prefix(model, *head));
  for (const NamedModule& named : model.named_modules()) {
    const auto holds_it = [&](const std::string& head) { return (named.name + ".").starts_with(head); };
    if (std::ranges::any_of(heads, holds_it)) continue;
    if (auto* const norm = dynamic_cast<BatchNorm*>(&named.module)) visit(named.name, *norm);
    if (auto* const norm = dynamic_cast<LayerNorm*>(&named.module)) visit(named.name, *norm);
  }
}

bool is_in_range(const Settings& settings) {
  const auto is_side = [](int64_t side) { return side >= 0 && side <= longest_side; };
  const Preprocessing steps = settings.preprocessing.value_or(Preprocessing());
  return is_side(settings.image_size) && is_side(steps.crop_size) && is_side(steps.resize_size) &&
         settings.eps.value_or(0) >= 0 &&
         std::ranges::all_of(settings.other_eps, [](const auto& entry) { return entry.second >= 0; });
}

}  // namespace

Settings settings_of(Model& model) {
  Settings settings{.image_size = model.image_size(), .transform_input = model.transform_input()};
  for_each_norm(model, [&](const std::string& path, const auto& norm) {
    if (!settings.eps) settings.eps = norm.eps();
    if (norm.eps() != settings.eps) settings.other_eps[path] = norm.eps();
  });
  return settings;
}

void apply_settings(Model& model, const Settings& settings) {
  if (settings.transform_input) model.set_transform_input(*settings.transform_input);
  std::map<std::string, double>& replaced = ModelAccess::replaced_eps(model);
  for_each_norm(model, [&](const std::string& path, auto& norm) {
    // The epsilon of earlier weights must not outlast them.
    const auto before = replaced.extract(path);
    const double own = before ? before.mapped() : norm.eps();
    const auto other = settings.other_eps.find(path);
    const double eps = other != settings.other_eps.end() ? other->second : settings.eps.value_or(own);
    if (eps != norm.eps()) norm.set_eps(eps);
    if (eps != own) replaced[path] = own;
  });
}

std::string to_json(const Settings& settings) {
  Json json{{"image_size", settings.image_size}};
  if (settings.transform_input) json["transform_input"] = *settings.transform_input;
  if (settings.eps) json["eps"] = *settings.eps;
  if (!settings.other_eps.empty()) json["other_eps"] = settings.other_eps;
  if (settings.preprocessing) json["preprocessing"] = *settings.preprocessing;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Settings parse_settings(const std::string& json) try {
  const Json all = Json::parse(json);
  Settings settings{.image_size = all.at("image_size").get<int64_t>()};
  if (all.contains("transform_input")) settings.transform_input = all.at("transform_input").get<bool>();
  if (all.contains("eps")) settings.eps = all.at("eps").get<double>();
  if (all.contains("other_eps")) all.at("other_eps").get_to(settings.other_eps);
  if (all.contains("preprocessing")) settings.preprocessing = all.at("preprocessing").get<Preprocessing>();
  if (!is_in_range(settings)) fail(op, "they are damaged: a size or an epsilon is out of range");
  return settings;
} catch (const Json::exception& error) {
  fail(op, "they are damaged: {:.200}", error.what());
}

std::string describe(const Settings& settings) {
  std::vector<std::string> parts;
  if (settings.image_size > 0) parts.push_back(fmt::format("{0} x {0}", settings.image_size));
  if (settings.transform_input.value_or(false)) parts.emplace_back("transform_input");
  if (settings.eps) parts.push_back(fmt::format("epsilon {}", *settings.eps));
  for (const auto& [path, eps] : settings.other_eps) parts.push_back(fmt::format("{} in {}", eps, path));
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "));
}

std::optional<Settings> stored_settings(const std::filesystem::path& file) {
  const io::Metadata metadata = io::load_metadata(file);
  if (metadata.contains(settings_key)) return parse_settings(metadata.at(settings_key));
  const std::vector<std::string> texts = io::checkpoint_texts(file, "run.model_settings");
  return texts.empty() || texts[0].empty() ? std::nullopt : std::optional(parse_settings(texts[0]));
}

}  // namespace wick::nn::models
