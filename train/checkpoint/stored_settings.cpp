#include "wick/train/checkpoint/stored_settings.h"

#include <algorithm>

#include "wick/data/transforms/eval_transform.h"
#include "wick/data/transforms/serialization.h"
#include "wick/data/transforms/steps.h"
#include "wick/dist/host_collectives.h"
#include "wick/nn/models/settings.h"
#include "wick/tensor/error.h"
#include "wick/train/checkpoint/stored_head.h"

namespace wick::training {
namespace {

namespace step = data::step;

bool is_square(Size2d size) { return size.height == size.width; }

std::vector<double> for_each_channel(const std::vector<double>& values) {
  return values.size() == 1 ? std::vector(3, values.front()) : values;
}

/// Returns whether the step can follow those that `found` holds.
bool add_step(nn::models::Preprocessing& found, const data::Step& next) {
  if (const auto* const resize = std::get_if<step::Resize>(&next)) {
    const data::InterpolationMode filter = resize->options.interpolation;
    if (found.resize_size != 0 || !is_square(resize->size) || filter == data::InterpolationMode::nearest)
      return false;
    found.crop_size = found.resize_size = resize->size.height;
    found.keeps_proportions = resize->keeps_proportions;
    found.is_bicubic = filter == data::InterpolationMode::bicubic;
    return true;
  }
  if (const auto* const crop = std::get_if<step::CenterCrop>(&next)) {
    found.crop_size = crop->size.height;
    found.crop_rounds_down = crop->options.rounds_down;
    return found.resize_size != 0 && is_square(crop->size);
  }
  if (const auto* const normalize = std::get_if<step::Normalize>(&next)) {
    if (!found.mean.empty()) return false;
    found.mean = for_each_channel(normalize->mean);
    found.std = for_each_channel(normalize->std);
    return true;
  }
  return data::is<step::ToTensor>(next);
}

}  // namespace

std::optional<nn::models::Preprocessing> preprocessing_in(const std::string& transform) {
  data::Transform plain;
  try {
    plain = data::without_randomness(data::deserialize_transform(transform));
  } catch (const Error&) {
    // The run has none, or one with a Lambda.
    return std::nullopt;
  }
  const std::span<const data::Step> steps = data::Transform::Steps::of(plain);
  if (std::ranges::none_of(steps, data::is<step::ToTensor>)) return std::nullopt;
  nn::models::Preprocessing found;
  for (const data::Step& next : steps) {
    if (!add_step(found, next)) return std::nullopt;
  }
  return found;
}

std::string describe_settings(nn::Module& model, const std::string& transform) {
  nn::models::Model* const net = find_model(model);
  if (net == nullptr) return "";
  nn::models::Settings settings = settings_of(*net);
  settings.preprocessing = preprocessing_in(transform);
  return to_json(settings);
}

void restore_settings(nn::Module& model, const std::string& settings) {
  nn::models::Model* const net = settings.empty() ? nullptr : find_model(model);
  if (net != nullptr) apply_settings(*net, nn::models::parse_settings(settings));
}

void share_settings(nn::Module& model, const dist::World& world) {
  nn::models::Model* const net = world.size() > 1 ? find_model(model) : nullptr;
  if (net != nullptr) restore_settings(*net, dist::broadcast_text(world, to_json(settings_of(*net)), 0));
}

}  // namespace wick::training
