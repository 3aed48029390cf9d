#include "wick/data/transforms/fused_transform.h"

#include <algorithm>
#include <utility>

#include "wick/data/transforms/random_params.h"

namespace wick::data {
namespace {

Placement whole(Size2d size) {
  return {{0, 1, 0, static_cast<int32_t>(size.height)}, {0, 1, 0, static_cast<int32_t>(size.width)}};
}

void narrow(AxisMap& axis, int64_t start, int64_t length) {
  const auto within = [&](int64_t place) {
    return static_cast<int32_t>(std::clamp<int64_t>(place - start, 0, length));
  };
  axis = {static_cast<int32_t>(axis.source(start)), axis.step, within(axis.begin), within(axis.end)};
}

void narrow(Placement& placement, const Box& box) {
  narrow(placement.rows, box.top, box.size.height);
  narrow(placement.columns, box.left, box.size.width);
}

void reverse(AxisMap& axis, int32_t length) {
  axis = {static_cast<int32_t>(axis.source(length - 1)), -axis.step, length - axis.end, length - axis.begin};
}

}  // namespace

bool FusedTransform::might_take(const Step& step) {
  if (const auto* pad = std::get_if<step::Pad>(&step))
    return pad->options.padding_mode == PaddingMode::constant;
  if (const auto* crop = std::get_if<step::RandomCrop>(&step))
    return crop->options.padding_mode == PaddingMode::constant;
  if (const auto* resize = std::get_if<step::Resize>(&step))
    return resize->options.interpolation == InterpolationMode::bilinear;
  if (const auto* erasing = std::get_if<step::RandomErasing>(&step)) return !erasing->options.random_value;
  return is<step::CenterCrop, step::RandomHorizontalFlip, step::RandomVerticalFlip, step::ToTensor,
            step::Normalize>(step);
}

std::optional<FusedTransform> FusedTransform::of(std::span<const Step> steps, const ImageSpec& input) {
  if (input.dtype != DType::uint8 || input.shape.size() != 3 ||
      input.channels() > FusedSettings::most_channels)
    return std::nullopt;
  FusedTransform fused(input);
  for (const Step& step : steps) {
    if (!might_take(step)) return std::nullopt;
    const ImageSpec result = output_spec(step, fused.output_);
    if (!fused.add(step, result.size())) return std::nullopt;
    fused.output_ = result;
  }
  return fused;
}

bool FusedTransform::add(const Step& step, Size2d result) {
  if (erasing_ != nullptr) return false;
  if (const auto* erasing = std::get_if<step::RandomErasing>(&step)) {
    erasing_ = erasing;
    const double value = erasing->options.value;
    settings_.erased_value = static_cast<float>(settings_.is_float ? value : std::trunc(value));
    return true;
  }
  if (const auto* normalize = std::get_if<step::Normalize>(&step)) return add_normalize(*normalize);
  if (is<step::ToTensor>(step)) {
    settings_.is_float = true;
    for (float& fill : settings_.fill) fill = unit_value(static_cast<uint8_t>(fill));
    return true;
  }
  const Size2d size = output_.size();
  if (is<step::Resize>(step) && result == size) return true;
  moves_.push_back({&step, size, result});
  if (is<step::Resize>(step)) return add_resize(result);
  if (const auto* pad = std::get_if<step::Pad>(&step))
    return result == size || add_padding(pad->options.fill);
  if (const auto* crop = std::get_if<step::RandomCrop>(&step))
    return padded_size(*crop, size) == size || add_padding(crop->options.fill);
  return (result.height <= size.height && result.width <= size.width) || add_padding(0);
}

bool FusedTransform::add_padding(double fill) {
  if (settings_.resizes) return false;
  const auto value = static_cast<float>(settings_.is_float ? fill : std::trunc(fill));
  const std::span fills(settings_.fill, output_.channels());
  if (std::exchange(pads_, true)) return std::ranges::count(fills, value) == output_.channels();
  std::ranges::fill(fills, value);
  return true;
}

bool FusedTransform::add_normalize(const step::Normalize& normalize) {
  if (std::exchange(normalizes_, true)) return false;
  FusedSettings::Normalization& stage = settings_.resizes ? settings_.after_resize : settings_.before_resize;
  for (int64_t c = 0; c < output_.channels(); ++c) {
    stage.mean[c] = normalize.mean_of(c);
    stage.std[c] = normalize.std_of(c);
    if (!settings_.resizes) settings_.fill[c] = stage(settings_.fill[c], c);
  }
  return true;
}

bool FusedTransform::add_resize(Size2d result) {
  const auto [height, width] = output_.size();
  if (!settings_.is_float || settings_.resizes || result.height < height || result.width < width)
    return false;
  settings_.resizes = true;
  settings_.small_height = height;
  settings_.small_width = width;
  settings_.down = {height, result.height, false};
  settings_.across = {width, result.width, false};
  normalizes_ = false;
  return true;
}

SampleParams FusedTransform::choose(int64_t image) const {
  SampleParams params{image, whole(input_), {}, {}};
  Placement* placement = &params.before_resize;
  for (const auto& [step, from, to] : moves_) {
    if (const auto* pad = std::get_if<step::Pad>(step)) {
      narrow(*placement, choose_box(*pad, from));
    } else if (const auto* random = std::get_if<step::RandomCrop>(step)) {
      narrow(*placement, choose_box(*random, from));
    } else if (const auto* central = std::get_if<step::CenterCrop>(step)) {
      narrow(*placement, choose_box(*central, from));
    } else if (const auto* flip = std::get_if<step::RandomHorizontalFlip>(step)) {
      if (choose_flip(*flip)) reverse(placement->columns, static_cast<int32_t>(from.width));
    } else if (const auto* vertical = std::get_if<step::RandomVerticalFlip>(step)) {
      if (choose_flip(*vertical)) reverse(placement->rows, static_cast<int32_t>(from.height));
    } else {
      params.after_resize = whole(to);
      placement = &params.after_resize;
    }
  }
  if (erasing_ != nullptr) {
    const auto [top, left, size] = choose_erasure(*erasing_, output_.size()).box;
    params.erased = {static_cast<int32_t>(top), static_cast<int32_t>(left),
                     static_cast<int32_t>(top + size.height), static_cast<int32_t>(left + size.width)};
  }
  return params;
}

}  // namespace wick::data
