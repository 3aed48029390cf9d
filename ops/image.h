// What ops on images share: checks, windows and results.
#pragma once

#include <array>
#include <string_view>

#include "wick/ops/kernels/window.h"
#include "wick/ops/size2d.h"

namespace wick {

/// Refuses all but a floating [N, C, H, W] or [C, H, W] with at least one channel and pixel.
void check_image(std::string_view op, const Tensor& x);

/// Applies `op`, which takes a batch, to a batch or to a single [C, H, W] image.
template <class Op>
Tensor on_batch(const Tensor& x, const Op& op) {
  return x.dim() == 4 ? op(x) : op(x.unsqueeze(0)).squeeze(0);
}

/// An uninitialised channels-last batch with the images, channels and device of `like`.
Tensor allocate_images(const Tensor& like, int64_t height, int64_t width, DType dtype);

/// Refuses a setting below `lowest`, or so large that sums and products of sizes could overflow.
void check_setting(std::string_view op, std::string_view name, Size2d value, int64_t lowest);

inline Shape as_shape(Size2d size) { return {size.height, size.width}; }

struct WindowSettings {
  Size2d kernel;
  Size2d stride;
  Size2d padding;
  Size2d dilation = 1;
  bool ceil_mode = false;
};

/// The windows down and across the image `x`, after checking that they fit.
std::array<Window, 2> slide(std::string_view op, const Tensor& x, const WindowSettings& settings);

}  // namespace wick
