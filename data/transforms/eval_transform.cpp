#include "wick/data/transforms/eval_transform.h"

#include <algorithm>

#include "wick/data/transforms/steps.h"

namespace wick::data {
namespace {

struct OfSteps : Transform {
  explicit OfSteps(std::vector<Step> list) : Transform(std::make_shared<Steps>(Steps{std::move(list)})) {}
};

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
    } else if (const auto* flip = std::get_if<step::RandomHorizontalFlip>(&step)) {
      if (flip->p == 1) steps.push_back(step);
    } else if (!is<step::ColorJitter>(step)) {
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
