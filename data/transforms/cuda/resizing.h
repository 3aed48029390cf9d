// The head of a pipeline for one photo, as two passes of a kernel. It gives the very bytes that apply_steps()
// would.
#pragma once

#include "wick/data/transforms/choices.h"
#include "wick/data/transforms/cuda/resample.h"
#include "wick/data/transforms/form.h"

namespace wick::data {

class Resizing {
 public:
  /// Whether the kernel can do these steps for most photos.
  static bool might_take(std::span<const Step> steps);
  /// Makes the random choices of such steps, for the photo that `walk` picks. Nothing if the kernel cannot do
  /// them to this one. It throws if nothing could.
  static std::optional<Resizing> choose(std::span<const Step> steps, const PixelWalk& walk);

  const Form& output() const { return output_; }
  /// Queues the work, from the photo's stored bytes to `out`, which is [C, H, W] and dense in the order H, W,
  /// C.
  void run(const Tensor& stored, const Tensor& out) const;

 private:
  explicit Resizing(const PixelWalk& walk)
      : source_(walk), output_{{3, walk.height, walk.width}, DType::uint8} {}

  // These say whether the kernel can do it after the steps so far.
  bool add(const Step& step, Size2d result);
  bool add_crop(const Box& box);
  bool add_resize(Size2d result, InterpolationMode interpolation);
  void add_flip();

  /// The photo after the steps before the resize.
  PixelWalk source_;
  Form output_;
  bool resizes_ = false;
  ResamplePass across_{.is_down = false};
  ResamplePass down_{.is_down = true};
};

}  // namespace wick::data
