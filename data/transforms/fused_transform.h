// The last steps of a pipeline, fused into one kernel. It gives the very bits that apply_steps() would.
#pragma once

#include "wick/data/transforms/fused_kernel.h"
#include "wick/data/transforms/shape_inference.h"

namespace wick::data {

class FusedTransform {
 public:
  /// Whether the kernel can do this step for some images.
  static bool might_take(const Step& step);
  /// Returns nothing if the kernel cannot do all these steps to such images, and throws if the host could
  /// not either. The steps must outlive the result.
  static std::optional<FusedTransform> of(std::span<const Step> steps, const ImageSpec& input);

  const ImageSpec& output() const { return output_; }
  /// Draws the steps' parameters for one sample. `image` is its index among those that run() will get.
  SampleParams choose(int64_t image) const;
  /// See FusedKernels::run().
  void run(const Tensor& images, const Tensor& all_params, const Tensor& out) const {
    kernels<FusedKernels>(out.device()).run(settings_, images, all_params, out);
  }

 private:
  /// A step that moves pixels, and the sizes before and after it.
  struct Move {
    const Step* step;
    Size2d from;
    Size2d to;
  };

  explicit FusedTransform(const ImageSpec& input) : input_(input.size()), output_(input) {}

  // Each returns whether the kernel can add this after the steps so far.
  bool add(const Step& step, Size2d result);
  bool add_padding(double fill);
  bool add_normalize(const step::Normalize& normalize);
  bool add_resize(Size2d result);

  Size2d input_;
  ImageSpec output_;
  FusedSettings settings_;
  std::vector<Move> moves_;
  /// It is the last step, if there is one.
  const step::RandomErasing* erasing_ = nullptr;
  bool pads_ = false;
  /// Whether a Normalize has come since the start, or since the resize.
  bool normalizes_ = false;
};

}  // namespace wick::data
