#include "wick/data/transforms/eval_transform.h"

#include <algorithm>

#include "wick/data/transforms/steps.h"

namespace wick::data {
namespace {

struct OfSteps : Transform {
  explicit OfSteps(std::vector<Step> list) : Transform(std::make_shared<Steps>(Steps{std::move(list)})) {}
};

/// Whether a step other than a crop does the same every time, as a flip with p = 1 or a fixed turn does.
bool is_certain(const Step& step) {
  const auto is_fixed = [](Degrees range) { return range.low == range.high; };
  if (const auto* flip = std::get_if<step::RandomHorizontalFlip>(&step)) return flip->p == 1;
  if (const auto* flip = std::get_if<step::RandomVerticalFlip>(&step)) return flip->p == 1;
  if (const auto* rotation = std::get_if<step::RandomRotation>(&step)) return is_fixed(rotation->degrees);
  if (const auto* affine = std::get_if<step::RandomAffine>(&step)) {
    const RandomAffineOptions& options = affine->options;
    return is_fixed(affine->degrees) && is_fixed(options.shear) && is_fixed(options.shear_y) &&
           options.scale[0] == options.scale[1] && options.translate == std::array{0.0, 0.0};
  }
  return !is<step::ColorJitter, step::RandAugment, step::TrivialAugmentWide, step::RandomErasing>(step);
}

}  // namespace

Transform without_randomness(const Transform& transform) {
  std::vector<Step> steps;
  for (const Step& step : Transform::Steps::of(transform)) {
    if (const auto* crop = std::get_if<step::RandomCrop>(&step)) {
      const RandomCropOptions& options = crop->options;
      if (options.padding != 0)
        steps.emplace_back(step::Pad{options.padding, {options.fill, options.padding_mode}});
      steps.emplace_back(step::CenterCrop{crop->size});
    } else if (const auto* resized = std::get_if<step::RandomResizedCrop>(&step)) {
      const int64_t side = std::max(resized->size.height, resized->size.width);
      steps.emplace_back(step::Resize{side, true, {resized->options.interpolation}});
      steps.emplace_back(step::CenterCrop{resized->size});
    } else if (is_certain(step)) {
      steps.push_back(step);
    }
  }
  return OfSteps(std::move(steps));
}

Transform for_any_image(const Transform& transform, const Shape& trained_on) {
  if (trained_on.size() != 3) return transform;
  std::vector<Transform> steps;
  if (trained_on[0] == 1) steps.push_back(Grayscale());
  // A crop or a border is in pixels, so it means the same only at the size that it was chosen for.
  const std::span<const Step> given = Transform::Steps::of(transform);
  const auto first = std::ranges::find_if(given, is<step::Resize, step::CenterCrop, step::Pad>);
  if (first == given.end() || !is<step::Resize>(*first))
    steps.push_back(Resize({trained_on[1], trained_on[2]}));
  steps.push_back(transform);
  return Compose(steps);
}

}  // namespace wick::data
