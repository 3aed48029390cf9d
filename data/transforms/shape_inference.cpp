#include "wick/data/transforms/shape_inference.h"

#include "wick/tensor/check.h"

namespace wick::data {
namespace {

/// Keeps every place along a side within 32 bits.
constexpr int64_t longest_side = int64_t{1} << 24;

/// What one step makes of an image that is uint8 or float32 [C, H, W].
struct Output {
  ImageSpec operator()(const step::Pad& pad) const {
    check_fill(pad.options.fill);
    return resized({image.shape[1] + 2 * pad.padding.height, image.shape[2] + 2 * pad.padding.width});
  }

  ImageSpec operator()(const step::RandomCrop& crop) const {
    check_fill(crop.options.fill);
    const Size2d padded = padded_size(crop, image.size());
    if (padded.height < crop.size.height || padded.width < crop.size.width) {
      fail(op,
           "the crop is {} x {}, but the image is only {} x {}{}; set pad_if_needed, or put a Resize first",
           crop.size.height, crop.size.width, padded.height, padded.width,
           padded == image.size() ? "" : " with its padding");
    }
    return resized(crop.size);
  }

  ImageSpec operator()(const step::Resize& resize) const {
    if (!resize.keeps_proportions) return resized(resize.size);
    const auto [height, width] = image.size();
    const int64_t shorter = std::min(height, width);
    const Size2d size(resize.size.height * height / shorter, resize.size.width * width / shorter);
    if (std::max(size.height, size.width) > longest_side) {
      fail(op, "the image {} would become {} x {}, but a side may have at most {} pixels", image.shape,
           size.height, size.width, longest_side);
    }
    return resized(size);
  }

  ImageSpec operator()(const step::ToTensor& /*step*/) const {
    if (image.dtype != DType::uint8)
      fail(op, "the image is {} already, but uint8 is expected; use ToTensor once", image.dtype);
    return {image.shape, DType::float32};
  }

  ImageSpec operator()(const step::Normalize& normalize) const {
    if (image.dtype != DType::float32)
      fail(op, "the image is uint8, but float32 is expected; put ToTensor() first");
    const int64_t count = std::max(std::ssize(normalize.mean), std::ssize(normalize.std));
    if (count != 1 && count != image.channels())
      fail(op, "got values for {} channels, but the image {} has {}", count, image.shape, image.channels());
    return image;
  }

  ImageSpec operator()(const step::RandomErasing& erasing) const {
    check_fill(erasing.options.value, "value");
    if (erasing.options.random_value && image.dtype == DType::uint8)
      fail(op, "the image is uint8, but random_value needs float32; put ToTensor() first");
    return image;
  }

  ImageSpec operator()(const step::RandomRotation& rotation) const { return warped(rotation.options); }
  ImageSpec operator()(const step::RandomAffine& affine) const { return warped(affine.options); }
  ImageSpec operator()(const step::RandAugment& /*augment*/) const { return augmented(); }
  ImageSpec operator()(const step::TrivialAugmentWide& /*augment*/) const { return augmented(); }
  ImageSpec operator()(const step::RandomVerticalFlip& /*flip*/) const { return image; }
  ImageSpec operator()(const step::CenterCrop& crop) const { return resized(crop.size); }
  ImageSpec operator()(const step::RandomResizedCrop& crop) const { return resized(crop.size); }
  ImageSpec operator()(const step::RandomHorizontalFlip& /*flip*/) const { return image; }
  ImageSpec operator()(const step::ColorJitter& /*jitter*/) const { return recoloured(image.channels()); }
  ImageSpec operator()(const step::Grayscale& grey) const { return recoloured(grey.channels); }
  ImageSpec operator()(const step::Lambda& /*lambda*/) const { fail(op, "its result cannot be foreseen"); }

  ImageSpec resized(Size2d size) const { return {{image.channels(), size.height, size.width}, image.dtype}; }

  ImageSpec recoloured(int64_t channels) const {
    if (image.channels() != 1 && image.channels() != 3)
      fail(op, "the image {} has {} channels, but 1 or 3 are expected", image.shape, image.channels());
    return {{channels, image.shape[1], image.shape[2]}, image.dtype};
  }

  template <class Options>
  ImageSpec warped(const Options& options) const {
    check_fill(options.fill);
    if (options.interpolation == InterpolationMode::bicubic && image.dtype != DType::uint8)
      fail(op, "the image is float32, but a bicubic warp needs uint8; put it before ToTensor()");
    return image;
  }

  ImageSpec augmented() const {
    if (image.dtype != DType::uint8)
      fail(op, "the image is float32, but uint8 is expected; put it before ToTensor()");
    return recoloured(image.channels());
  }

  void check_fill(double fill, const char* name = "fill") const {
    if (image.dtype == DType::uint8 && (fill < 0 || fill > 255))
      fail(op, "{} is {}, but the image is uint8, which holds 0 to 255", name, fill);
  }

  const char* op;
  const ImageSpec& image;
};

}  // namespace

ImageSpec output_spec(const Step& step, const ImageSpec& image) {
  const char* const op = name_of(step);
  if (image.shape.size() != 3 || (image.dtype != DType::uint8 && image.dtype != DType::float32))
    fail(op, "the image is {} {}, but uint8 or float32 [C, H, W] is expected", image.dtype, image.shape);
  if (image.shape.numel() == 0) fail(op, "the image is {}, but needs at least one pixel", image.shape);
  if (std::max(image.shape[1], image.shape[2]) > longest_side)
    fail(op, "the image is {}, but a side may have at most {} pixels", image.shape, longest_side);
  return std::visit(Output{op, image}, step);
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
