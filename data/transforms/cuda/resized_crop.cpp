#include "wick/data/transforms/cuda/resized_crop.h"

#include <algorithm>

#include "wick/data/images/decode.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

std::optional<InterpolationMode> interpolation_of(const Step& step) {
  if (const auto* resize = std::get_if<step::Resize>(&step)) return resize->options.interpolation;
  if (const auto* crop = std::get_if<step::RandomResizedCrop>(&step)) return crop->options.interpolation;
  return std::nullopt;
}

}  // namespace

bool ResizedCrop::might_take(std::span<const Step> steps) {
  int resizes = 0;
  return std::ranges::all_of(steps, [&](const Step& step) {
    if (const auto mode = interpolation_of(step)) return mode != InterpolationMode::nearest && ++resizes == 1;
    if (const auto* crop = std::get_if<step::RandomCrop>(&step)) return crop->options.padding == 0;
    return is<step::CenterCrop, step::RandomHorizontalFlip, step::Grayscale>(step);
  });
}

std::optional<ResizedCrop> ResizedCrop::choose(std::span<const Step> steps, const PixelWalk& walk) {
  ResizedCrop resized_crop(walk);
  for (const Step& step : steps) {
    const ImageSpec result = output_spec(step, resized_crop.output_);
    if (!resized_crop.add(step, result.size())) return std::nullopt;
    resized_crop.output_ = result;
  }
  // A filter that keeps the size copies.
  if (!resized_crop.resizes_)
    resized_crop.add_resize(resized_crop.output_.size(), InterpolationMode::bilinear);
  return resized_crop;
}

bool ResizedCrop::add(const Step& step, Size2d result) {
  const Size2d size = output_.size();
  if (const auto* crop = std::get_if<step::CenterCrop>(&step)) return add_crop(choose_box(*crop, size));
  if (const auto* crop = std::get_if<step::RandomCrop>(&step)) return add_crop(choose_box(*crop, size));
  if (const auto* crop = std::get_if<step::RandomResizedCrop>(&step))
    return add_crop(choose_box(*crop, size)) && add_resize(result, crop->options.interpolation);
  if (const auto* resize = std::get_if<step::Resize>(&step))
    return add_resize(result, resize->options.interpolation);
  if (const auto* flip = std::get_if<step::RandomHorizontalFlip>(&step)) {
    if (choose_flip(*flip)) add_flip();
  } else {
    (resizes_ ? down_.greys_output : across_.greys_input) = true;
  }
  return true;
}

bool ResizedCrop::add_crop(const Box& box) {
  if (!box.lies_within(output_.size())) return false;
  if (resizes_) {
    down_.first += box.top;
    across_.first += across_.direction * box.left;
  } else {
    source_.corner += box.top * source_.down + box.left * source_.right;
    source_.height = box.size.height;
    source_.width = box.size.width;
  }
  return true;
}

bool ResizedCrop::add_resize(Size2d result, InterpolationMode interpolation) {
  const Size2d size(source_.height, source_.width);
  if (shrinks_down_first(size.height, size.width, result.height, result.width) ||
      result.height * result.width > most_pixels)
    return false;
  const bool is_cubic = interpolation == InterpolationMode::bicubic;
  across_.filter = {size.width, result.width, is_cubic};
  down_.filter = {size.height, result.height, is_cubic};
  resizes_ = true;
  return true;
}

void ResizedCrop::add_flip() {
  const int64_t last = output_.size().width - 1;
  if (resizes_) {
    across_.first += across_.direction * last;
    across_.direction = -across_.direction;
  } else {
    source_.corner += last * source_.right;
    source_.right = -source_.right;
  }
}

void ResizedCrop::run(const Tensor& stored, const Tensor& out) const {
  const auto [height, width] = output_.size();
  // Only these rows reach the result.
  const Span rows{down_.filter.span(down_.first).begin, down_.filter.span(down_.first + height - 1).end};
  PixelWalk wanted = source_;
  wanted.corner += rows.begin * wanted.down;
  const Tensor narrow = allocate({rows.end - rows.begin, width, 3}, DType::uint8, out.device());
  resample(across_, stored, wanted, narrow);
  PixelWalk whole = upright_walk(source_.height, width, 1);
  whole.corner -= rows.begin * whole.down;
  resample(down_, narrow, whole, view::permute(out, {1, 2, 0}));
}

}  // namespace wick::data
