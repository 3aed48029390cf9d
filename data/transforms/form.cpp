#include "wick/data/transforms/form.h"

#include "wick/tensor/check.h"

namespace wick::data {
namespace {

/// Keeps every place along a side within 32 bits.
constexpr int64_t longest_side = int64_t{1} << 24;

void check_image(std::string_view op, const Form& image) {
  if (image.shape.size() != 3 || (image.dtype != DType::uint8 && image.dtype != DType::float32))
    fail(op, "the image is {} {}, but uint8 or float32 [C, H, W] is expected", image.dtype, image.shape);
  if (image.shape.numel() == 0) fail(op, "the image is {}, but needs at least one pixel", image.shape);
  if (std::max(image.shape[1], image.shape[2]) > longest_side)
    fail(op, "the image is {}, but a side may have at most {} pixels", image.shape, longest_side);
}

void check_colours(std::string_view op, const Form& image) {
  check_image(op, image);
  if (image.channels() != 1 && image.channels() != 3)
    fail(op, "the image {} has {} channels, but 1 or 3 are expected", image.shape, image.channels());
}

void check_fill(std::string_view op, double fill, const Form& image) {
  if (image.dtype == DType::uint8 && (fill < 0 || fill > 255))
    fail(op, "fill is {}, but the image is uint8, which holds 0 to 255", fill);
}

Form resized(const Form& image, Size2d size) {
  return {{image.channels(), size.height, size.width}, image.dtype};
}

Form after(const step::Pad& pad, const Form& image) {
  check_image("Pad", image);
  check_fill("Pad", pad.options.fill, image);
  return resized(image, {image.shape[1] + 2 * pad.padding.height, image.shape[2] + 2 * pad.padding.width});
}

Form after(const step::RandomCrop& crop, const Form& image) {
  constexpr std::string_view op = "RandomCrop";
  check_image(op, image);
  check_fill(op, crop.options.fill, image);
  const Size2d padded = padded_size(crop, image.size());
  if (padded.height < crop.size.height || padded.width < crop.size.width) {
    fail(op, "the crop is {} x {}, but the image is only {} x {}{}; set pad_if_needed, or put a Resize first",
         crop.size.height, crop.size.width, padded.height, padded.width,
         padded == image.size() ? "" : " with its padding");
  }
  return resized(image, crop.size);
}

Form after(const step::CenterCrop& crop, const Form& image) {
  check_image("CenterCrop", image);
  return resized(image, crop.size);
}

Form after(const step::RandomHorizontalFlip& /*flip*/, const Form& image) {
  check_image("RandomHorizontalFlip", image);
  return image;
}

Form after(const step::Resize& resize, const Form& image) {
  check_image("Resize", image);
  if (!resize.keeps_proportions) return resized(image, resize.size);
  const auto [height, width] = image.size();
  const int64_t shorter = std::min(height, width);
  const Size2d size(resize.size.height * height / shorter, resize.size.width * width / shorter);
  if (std::max(size.height, size.width) > longest_side) {
    fail("Resize", "the image {} would become {} x {}, but a side may have at most {} pixels", image.shape,
         size.height, size.width, longest_side);
  }
  return resized(image, size);
}

Form after(const step::RandomResizedCrop& crop, const Form& image) {
  check_image("RandomResizedCrop", image);
  return resized(image, crop.size);
}

Form after(const step::ColorJitter& /*jitter*/, const Form& image) {
  check_colours("ColorJitter", image);
  return image;
}

Form after(const step::Grayscale& grey, const Form& image) {
  check_colours("Grayscale", image);
  return {{grey.channels, image.shape[1], image.shape[2]}, image.dtype};
}

Form after(const step::ToTensor& /*step*/, const Form& image) {
  check_image("ToTensor", image);
  if (image.dtype != DType::uint8)
    fail("ToTensor", "the image is {} already, but uint8 is expected; use ToTensor once", image.dtype);
  return {image.shape, DType::float32};
}

Form after(const step::Normalize& normalize, const Form& image) {
  constexpr std::string_view op = "Normalize";
  check_image(op, image);
  if (image.dtype != DType::float32)
    fail(op, "the image is uint8, but float32 is expected; put ToTensor() first");
  const int64_t count = std::max(std::ssize(normalize.mean), std::ssize(normalize.std));
  if (count != 1 && count != image.channels())
    fail(op, "got values for {} channels, but the image {} has {}", count, image.shape, image.channels());
  return image;
}

Form after(const step::Lambda& /*lambda*/, const Form& /*image*/) {
  fail("Lambda", "its result cannot be foreseen");
}

}  // namespace

Form form_after(const Step& step, const Form& image) {
  return std::visit([&](const auto& one) { return after(one, image); }, step);
}

Size2d padded_size(const step::RandomCrop& crop, Size2d image) {
  const auto side = [&](int64_t length, int64_t padding, int64_t wanted) {
    const int64_t padded = length + 2 * padding;
    // As in torchvision, each end gets all that is lacking.
    return crop.options.pad_if_needed && padded < wanted ? 2 * wanted - padded : padded;
  };
  return {side(image.height, crop.options.padding.height, crop.size.height),
          side(image.width, crop.options.padding.width, crop.size.width)};
}

}  // namespace wick::data
