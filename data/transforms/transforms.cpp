#include "wick/data/transforms.h"

#include "wick/data/transforms/steps.h"
#include "wick/tensor/check.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

std::shared_ptr<const Transform::Steps> joined(const std::vector<Transform>& transforms) {
  auto all = std::make_shared<Transform::Steps>();
  for (const Transform& transform : transforms) {
    for (const Step& step : Transform::Steps::of(transform)) all->list.push_back(step);
  }
  return all;
}

}  // namespace

const std::vector<Step>& Transform::Steps::of(const Transform& transform) {
  static const std::vector<Step> none;
  return transform.steps_ ? transform.steps_->list : none;
}

Tensor Transform::operator()(const Tensor& image) const {
  check_defined("Transform", {"the image", image});
  if (Steps::of(*this).empty() || image.dtype() != DType::uint8) return image;
  Tensor result = copy_as(image, DType::float32, image.device());
  for (float& value : std::span(result.data<float>(), result.numel())) value /= 255;
  return result;
}

Compose::Compose(const std::vector<Transform>& transforms) : Transform(joined(transforms)) {}

ToTensor::ToTensor() : Transform(std::make_shared<Steps>(Steps{{step::ToTensor{}}})) {}

}  // namespace wick::data
