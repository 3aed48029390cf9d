// The end of a pipeline, as work for one kernel. It gives the very bits that apply_steps() would.
#pragma once

#include "wick/data/transforms/form.h"
#include "wick/data/transforms/tail_kernel.h"

namespace wick::data {

class Tail {
 public:
  /// Whether the kernel can do this step for some images.
  static bool might_take(const Step& step);
  /// Nothing if the kernel cannot do all these steps to such images. It throws if nothing could. The steps
  /// must outlive the result.
  static std::optional<Tail> of(std::span<const Step> steps, const Form& input);

  const Form& output() const { return output_; }
  /// Makes the steps' random choices for one sample, which is `image` of those that run() will get.
  Choice choose(int64_t image) const;
  /// See TailKernels::run().
  void run(const Tensor& images, const Tensor& choices, const Tensor& out) const {
    kernels<TailKernels>(out.device()).run(settings_, images, choices, out);
  }

 private:
  /// A step that moves pixels, and the sizes before and after it.
  struct Move {
    const Step* step;
    Size2d from;
    Size2d to;
  };

  explicit Tail(const Form& input) : input_(input.size()), output_(input) {}

  // These say whether the kernel can do it after the steps so far.
  bool add(const Step& step, Size2d result);
  bool add_padding(double fill);
  bool add_normalize(const step::Normalize& normalize);
  bool add_resize(Size2d result);

  Size2d input_;
  Form output_;
  TailSettings settings_;
  std::vector<Move> moves_;
  bool pads_ = false;
  /// Since the start, or since the resize.
  bool normalizes_ = false;
};

}  // namespace wick::data
