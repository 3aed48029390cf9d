// The crops, resize and flips of one photo, as two passes of a kernel. They give the bytes of apply_steps().
#pragma once

#include "wick/data/transforms/cuda/resample.h"
#include "wick/data/transforms/random_params.h"
#include "wick/data/transforms/shape_inference.h"

namespace wick::data {

class ResizedCrop {
 public:
  /// Whether the kernel can do these steps for most photos.
  static bool might_take(std::span<const Step> steps);
  /// Draws the parameters of such steps, for the photo that `walk` picks. It returns nothing if the kernel
  /// cannot do them to this photo, and throws if the host could not either.
  static std::optional<ResizedCrop> choose(std::span<const Step> steps, const PixelWalk& walk);

  const ImageSpec& output() const { return output_; }
  /// Queues the work, from the photo's stored bytes to `out`, which is [C, H, W] and dense in the order H, W,
  /// C.
  void run(const Tensor& stored, const Tensor& out) const;

 private:
  explicit ResizedCrop(const PixelWalk& walk)
      : source_(walk), output_{{3, walk.height, walk.width}, DType::uint8} {}

  // Each returns whether the kernel can add this after the steps so far.
  bool add(const Step& step, Size2d result);
  bool add_crop(const Box& box);
  bool add_resize(Size2d result, InterpolationMode interpolation);
  void add_flip();

  /// The photo after the steps before the resize.
  PixelWalk source_;
  ImageSpec output_;
  bool resizes_ = false;
  ResamplePass across_{.is_down = false};
  ResamplePass down_{.is_down = true};
};

}  // namespace wick::data
