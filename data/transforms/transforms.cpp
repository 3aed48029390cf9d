// The public transforms: each checks its arguments, and keeps them as a step.
#include "wick/data/transforms.h"

#include <cmath>

#include "wick/data/transforms/steps.h"
#include "wick/tensor/check.h"

namespace wick::data {
namespace {

constexpr int64_t largest_setting = 65536;

std::shared_ptr<const Transform::Steps> only(Step step) {
  auto steps = std::make_shared<Transform::Steps>();
  steps->list.push_back(std::move(step));
  return steps;
}

std::shared_ptr<const Transform::Steps> joined(const std::vector<Transform>& transforms) {
  auto all = std::make_shared<Transform::Steps>();
  for (const Transform& transform : transforms) {
    for (const Step& step : Transform::Steps::of(transform)) all->list.push_back(step);
  }
  return all;
}

void check_pair(std::string_view op, std::string_view name, Size2d value, int64_t lowest) {
  if (std::min(value.height, value.width) < lowest || std::max(value.height, value.width) > largest_setting) {
    fail(op, "{} is [{}, {}], but values from {} to {} are expected", name, value.height, value.width, lowest,
         largest_setting);
  }
}

void check_finite(std::string_view op, std::string_view name, double value) {
  if (!std::isfinite(static_cast<float>(value)))
    fail(op, "{} is {}, but a number that float32 holds is expected", name, value);
}

void check_within(std::string_view op, std::string_view name, double value, double highest) {
  if (!(value >= 0 && value <= highest))
    fail(op, "{} is {}, but a value from 0 to {} is expected", name, value, highest);
}

void check_not_negative(std::string_view op, std::string_view name, double value) {
  check_finite(op, name, value);
  if (value < 0) fail(op, "{} is {}, but it cannot be negative", name, value);
}

void check_range(std::string_view op, std::string_view name, std::array<double, 2> range) {
  for (const double end : range) check_not_negative(op, name, end);
  if (range[0] > range[1])
    fail(op, "{} is {{{}, {}}}, but the lower end must come first", name, range[0], range[1]);
}

}  // namespace

std::span<const Step> Transform::Steps::of(const Transform& transform) {
  return transform.steps_ ? std::span(transform.steps_->list) : std::span<const Step>();
}

Tensor Transform::operator()(const Tensor& image) const {
  check_defined("Transform", {"the image", image});
  return apply_steps(Steps::of(*this), image);
}

Compose::Compose(const std::vector<Transform>& transforms) : Transform(joined(transforms)) {}

Pad::Pad(Padding padding, const PadOptions& options) : Transform(only(step::Pad{padding, options})) {
  check_pair("Pad", "padding", padding, 0);
  check_finite("Pad", "fill", options.fill);
}

RandomCrop::RandomCrop(Size2d size, const RandomCropOptions& options)
    : Transform(only(step::RandomCrop{size, options})) {
  check_pair("RandomCrop", "size", size, 1);
  check_pair("RandomCrop", "padding", options.padding, 0);
  check_finite("RandomCrop", "fill", options.fill);
}

CenterCrop::CenterCrop(Size2d size, const CenterCropOptions& options)
    : Transform(only(step::CenterCrop{size, options})) {
  check_pair("CenterCrop", "size", size, 1);
}

RandomHorizontalFlip::RandomHorizontalFlip(double p) : Transform(only(step::RandomHorizontalFlip{p})) {
  check_within("RandomHorizontalFlip", "p", p, 1);
}

Resize::Resize(int64_t shorter_side, const ResizeOptions& options)
    : Transform(only(step::Resize{shorter_side, true, options})) {
  check_pair("Resize", "size", shorter_side, 1);
}

Resize::Resize(Size2d size, const ResizeOptions& options)
    : Transform(only(step::Resize{size, false, options})) {
  check_pair("Resize", "size", size, 1);
}

RandomResizedCrop::RandomResizedCrop(Size2d size, const RandomResizedCropOptions& options)
    : Transform(only(step::RandomResizedCrop{size, options})) {
  constexpr std::string_view op = "RandomResizedCrop";
  check_pair(op, "size", size, 1);
  check_range(op, "scale", options.scale);
  check_range(op, "ratio", options.ratio);
  if (options.ratio[0] == 0) fail(op, "ratio starts at 0, but it must be positive");
}

ColorJitter::ColorJitter(const ColorJitterOptions& options) : Transform(only(step::ColorJitter{options})) {
  constexpr std::string_view op = "ColorJitter";
  check_not_negative(op, "brightness", options.brightness);
  check_not_negative(op, "contrast", options.contrast);
  check_not_negative(op, "saturation", options.saturation);
  check_within(op, "hue", options.hue, 0.5);
}

Grayscale::Grayscale(int64_t num_output_channels) : Transform(only(step::Grayscale{num_output_channels})) {
  if (num_output_channels != 1 && num_output_channels != 3)
    fail("Grayscale", "num_output_channels is {}, but 1 or 3 is expected", num_output_channels);
}

ToTensor::ToTensor() : Transform(only(step::ToTensor{})) {}

Normalize::Normalize(const std::vector<double>& mean, const std::vector<double>& std)
    : Transform(only(step::Normalize{mean, std})) {
  constexpr std::string_view op = "Normalize";
  if (mean.empty() || std.empty() || (mean.size() != std.size() && mean.size() != 1 && std.size() != 1)) {
    fail(op, "got {} means and {} deviations, but each needs one for every channel, or one for all",
         mean.size(), std.size());
  }
  for (const double value : mean) check_finite(op, "mean", value);
  for (const double value : std) {
    check_finite(op, "std", value);
    if (static_cast<float>(value) == 0) fail(op, "std is {}, which would divide by zero", value);
  }
}

Lambda::Lambda(std::function<Tensor(const Tensor& image)> function)
    : Transform([&] {
        if (!function) fail("Lambda", "the function is empty");
        return only(step::Lambda{std::make_shared<decltype(function)>(std::move(function))});
      }()) {}

}  // namespace wick::data
