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

void check_order(std::string_view op, std::string_view name, std::array<double, 2> range) {
  if (range[0] > range[1])
    fail(op, "{} is {{{}, {}}}, but the lower end must come first", name, range[0], range[1]);
}

void check_range(std::string_view op, std::string_view name, std::array<double, 2> range) {
  for (const double end : range) check_not_negative(op, name, end);
  check_order(op, name, range);
}

void check_positive_range(std::string_view op, std::string_view name, std::array<double, 2> range) {
  check_range(op, name, range);
  if (range[0] == 0) fail(op, "{} starts at 0, but it must be positive", name);
}

void check_degrees(std::string_view op, std::string_view name, Degrees degrees) {
  for (const double end : {degrees.low, degrees.high}) check_finite(op, name, end);
  check_order(op, name, {degrees.low, degrees.high});
}

template <class Options>
void check_warp(std::string_view op, Degrees degrees, const Options& options) {
  check_degrees(op, "degrees", degrees);
  check_finite(op, "fill", options.fill);
  for (const double place : options.center.value_or(std::array{0.0, 0.0})) check_finite(op, "center", place);
}

void check_count(std::string_view op, std::string_view name, int64_t value, int64_t lowest, int64_t highest) {
  if (value < lowest || value > highest)
    fail(op, "{} is {}, but a value from {} to {} is expected", name, value, lowest, highest);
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

RandomVerticalFlip::RandomVerticalFlip(double p) : Transform(only(step::RandomVerticalFlip{p})) {
  check_within("RandomVerticalFlip", "p", p, 1);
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
  check_positive_range(op, "ratio", options.ratio);
}

RandomRotation::RandomRotation(Degrees degrees, const RandomRotationOptions& options)
    : Transform(only(step::RandomRotation{degrees, options})) {
  check_warp("RandomRotation", degrees, options);
}

RandomAffine::RandomAffine(Degrees degrees, const RandomAffineOptions& options)
    : Transform(only(step::RandomAffine{degrees, options})) {
  constexpr std::string_view op = "RandomAffine";
  check_warp(op, degrees, options);
  for (const double fraction : options.translate) check_within(op, "translate", fraction, 1);
  check_positive_range(op, "scale", options.scale);
  check_degrees(op, "shear", options.shear);
  check_degrees(op, "shear_y", options.shear_y);
}

RandAugment::RandAugment(const RandAugmentOptions& options) : Transform(only(step::RandAugment{options})) {
  constexpr std::string_view op = "RandAugment";
  check_count(op, "num_ops", options.num_ops, 0, largest_setting);
  check_count(op, "num_magnitude_bins", options.num_magnitude_bins, 2, largest_setting);
  check_count(op, "magnitude", options.magnitude, 0, options.num_magnitude_bins - 1);
  check_within(op, "fill", options.fill, 255);
}

TrivialAugmentWide::TrivialAugmentWide(const TrivialAugmentWideOptions& options)
    : Transform(only(step::TrivialAugmentWide{options})) {
  constexpr std::string_view op = "TrivialAugmentWide";
  check_count(op, "num_magnitude_bins", options.num_magnitude_bins, 2, largest_setting);
  check_within(op, "fill", options.fill, 255);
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

RandomErasing::RandomErasing(const RandomErasingOptions& options)
    : Transform(only(step::RandomErasing{options})) {
  constexpr std::string_view op = "RandomErasing";
  check_within(op, "p", options.p, 1);
  check_range(op, "scale", options.scale);
  check_within(op, "scale", options.scale[1], 1);
  check_positive_range(op, "ratio", options.ratio);
  check_finite(op, "value", options.value);
  if (options.random_value && options.value != 0)
    fail(op, "got both the value {} and random_value, but can use only one", options.value);
}

Lambda::Lambda(std::function<Tensor(const Tensor& image)> function)
    : Transform([&] {
        if (!function) fail("Lambda", "the function is empty");
        return only(step::Lambda{std::make_shared<decltype(function)>(std::move(function))});
      }()) {}

}  // namespace wick::data
