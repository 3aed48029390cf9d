// Running steps on one image, on the host.
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/form.h"
#include "wick/tensor/check.h"
#include "wick/tensor/impl.h"
#include "wick/tensor/layout.h"

namespace wick::data {
namespace {

/// One step but a Lambda, on an image that form_after() has accepted.
struct Apply {
  Tensor operator()(const step::Pad& pad) const { return cut(image, choose_box(pad, size()), pad.options); }

  Tensor operator()(const step::RandomCrop& crop) const {
    const PadOptions padding{crop.options.fill, crop.options.padding_mode};
    if (crop.options.pad_if_needed && crop.options.padding != 0 &&
        padding.padding_mode != PaddingMode::constant) {
      // What is still lacking mirrors the padded image, not the first.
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

  Tensor operator()(const step::Resize& step) const {
    return resize(image, result.size(), step.options.interpolation);
  }

  Tensor operator()(const step::RandomResizedCrop& crop) const {
    return resize(cut(image, choose_box(crop, size()), {}), crop.size, crop.options.interpolation);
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

  Size2d size() const { return {image.size(1), image.size(2)}; }

  const Tensor& image;
  const Form& result;
};

}  // namespace

Tensor apply_steps(std::span<const Step> steps, const Tensor& image) {
  Tensor current = image;
  for (const Step& step : steps) {
    Form result{};
    if (is<step::Lambda>(step)) {
      // It may change what it is given.
      if (impl(current).storage == impl(image).storage) current = copy_of(current);
    } else {
      if (!current.device().is_cpu())
        fail("Transform", "the image is on {}, but transforms take images on the CPU", current.device());
      result = form_after(step, Form::of(current));
      current = with_dense_rows(current);
    }
    current = std::visit(Apply{current, result}, step);
    if (!current.defined()) fail("Lambda", "the function returned an undefined tensor");
  }
  return current;
}

}  // namespace wick::data
