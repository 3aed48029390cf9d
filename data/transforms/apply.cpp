// Running steps on one image, on the host.
#include <algorithm>
#include <cmath>
#include <optional>

#include "wick/data/images/decode.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/shape_inference.h"
#include "wick/tensor/check.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

/// Runs one step on an image that output_spec() has accepted.
struct Apply {
  Tensor operator()(const step::Pad& pad) const { return cut(image, choose_box(pad, size()), pad.options); }

  Tensor operator()(const step::RandomCrop& crop) const {
    const PadOptions padding{crop.options.fill, crop.options.padding_mode};
    if (crop.options.pad_if_needed && crop.options.padding != 0 &&
        padding.padding_mode != PaddingMode::constant) {
      // torchvision pads twice, so the second padding mirrors the padded image.
      step::RandomCrop rest = crop;
      rest.options.padding = 0;
      return Apply{(*this)(step::Pad{crop.options.padding, padding}), result}(rest);
    }
    return cut(image, choose_box(crop, size()), padding);
  }

  Tensor operator()(const step::CenterCrop& crop) const { return cut(image, choose_box(crop, size()), {}); }

  Tensor operator()(const step::RandomHorizontalFlip& flip) const {
    return choose_flip(flip) ? mirror(image) : image;
  }

  Tensor operator()(const step::RandomVerticalFlip& flip) const {
    return choose_flip(flip) ? upside_down(image) : image;
  }

  Tensor operator()(const step::Resize& step) const {
    // A file of a few bytes, one pixel high, would otherwise take gigabytes.
    if (step.keeps_proportions && result.shape[1] * result.shape[2] > most_pixels) {
      fail("Resize",
           "the image {} would become {}, but the limit is {} pixels; put the crop straight after Resize",
           image.shape(), result.shape, most_pixels);
    }
    return resize(image, result.size(), step.options.interpolation);
  }

  Tensor operator()(const step::RandomResizedCrop& crop) const {
    return resize(cut(image, choose_box(crop, size()), {}), crop.size, crop.options.interpolation);
  }

  Tensor operator()(const step::RandomRotation& rotation) const {
    const InverseAffine map = choose_rotation(rotation, size());
    return warp(image, map, rotation.options.interpolation, rotation.options.fill);
  }

  Tensor operator()(const step::RandomAffine& affine) const {
    const InverseAffine map = inverse_affine(choose_affine(affine, size()));
    return warp(image, map, affine.options.interpolation, affine.options.fill);
  }

  Tensor operator()(const step::RandAugment& augment) const { return augmented(augment); }
  Tensor operator()(const step::TrivialAugmentWide& augment) const { return augmented(augment); }

  Tensor operator()(const step::RandomErasing& erasing) const {
    const auto [box, noise] = choose_erasure(erasing, size());
    if (box.size.height == 0 || box.size.width == 0) return image;
    Tensor erased = copy_of(image);
    if (erasing.options.random_value) {
      const OwnSequence sequence(noise);
      cut(erased, box, {}).normal_();
    } else {
      const double value = erasing.options.value;
      cut(erased, box, {}).fill_(image.dtype() == DType::uint8 ? std::trunc(value) : value);
    }
    return erased;
  }

  Tensor operator()(const step::ColorJitter& jitter) const {
    Tensor adjusted = image;
    for (const Adjustment& adjustment : choose_adjustments(jitter)) adjusted = adjust(adjusted, adjustment);
    return adjusted;
  }

  Tensor operator()(const step::Grayscale& grey) const { return to_grey(image, grey.channels); }
  Tensor operator()(const step::ToTensor& /*step*/) const { return to_float(image); }
  Tensor operator()(const step::Normalize& step) const { return normalize(image, step); }
  Tensor operator()(const step::Lambda& lambda) const { return (*lambda.function)(image); }

  template <class Augment>
  Tensor augmented(const Augment& augment) const {
    Tensor changed = image;
    for (const AugmentOp& op : choose_ops(augment, size()))
      changed = apply_op(changed, op, augment.options.interpolation, augment.options.fill);
    return changed;
  }

  Size2d size() const { return {image.size(1), image.size(2)}; }

  const Tensor& image;
  const ImageSpec& result;
};

/// Returns nothing unless `step` is a crop that needs no pixel outside its box.
std::optional<std::pair<Box, PadOptions>> choose_plain_crop(const Step& step, const ImageSpec& image) {
  const auto* centre = std::get_if<step::CenterCrop>(&step);
  if (centre != nullptr) return {{choose_box(*centre, image.size()), {}}};
  const auto* random = std::get_if<step::RandomCrop>(&step);
  if (random == nullptr || random->options.padding_mode != PaddingMode::constant) return std::nullopt;
  // This call throws if the crop does not fit.
  output_spec(step, image);
  return {{choose_box(*random, image.size()), {random->options.fill}}};
}

/// Gives the values of a Resize to `size` and then a crop, but makes only the pixels that the crop keeps.
Tensor resize_and_cut(const Tensor& image, const step::Resize& step, Size2d size, const Box& box,
                      const PadOptions& padding) {
  const int64_t top = std::clamp<int64_t>(box.top, 0, size.height - 1);
  const int64_t left = std::clamp<int64_t>(box.left, 0, size.width - 1);
  const int64_t bottom = std::clamp(box.top + box.size.height, top + 1, size.height);
  const int64_t right = std::clamp(box.left + box.size.width, left + 1, size.width);
  const Tensor kept =
      resize(image, size, {top, left, {bottom - top, right - left}}, step.options.interpolation);
  return cut(kept, {box.top - top, box.left - left, box.size}, padding);
}

}  // namespace

Tensor apply_steps(std::span<const Step> steps, const Tensor& image) {
  Tensor current = image;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    ImageSpec result{};
    if (is<step::Lambda>(step)) {
      // A Lambda may change its argument, which must not be the caller's image.
      if (impl(current).storage == impl(image).storage) current = copy_of(current);
    } else {
      if (!current.device().is_cpu())
        fail("Transform", "the image is on {}, but transforms take images on the CPU", current.device());
      result = output_spec(step, ImageSpec::of(current));
      current = with_dense_rows(current);
    }
    const auto* resizing = std::get_if<step::Resize>(&step);
    const auto crop =
        resizing != nullptr && i + 1 < steps.size() ? choose_plain_crop(steps[i + 1], result) : std::nullopt;
    if (crop) {
      current = resize_and_cut(current, *resizing, result.size(), crop->first, crop->second);
      ++i;
    } else {
      current = std::visit(Apply{current, result}, step);
    }
    if (!current.defined()) fail("Lambda", "the function returned an undefined tensor");
  }
  return current;
}

}  // namespace wick::data
