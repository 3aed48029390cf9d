#include "wick/ops/interpolate.h"

#include <cmath>

#include "wick/graph/call.h"
#include "wick/ops/image.h"
#include "wick/ops/resample.h"
#include "wick/tensor/check.h"

namespace wick {
namespace {

using Kind = ResampleAxis::Kind;

Kind kind_of(const InterpolateOptions& options) {
  if (options.mode == InterpolateMode::nearest) return Kind::nearest;
  const bool is_cubic = options.mode == InterpolateMode::bicubic;
  if (options.antialias) return is_cubic ? Kind::cubic_antialiased : Kind::linear_antialiased;
  if (options.align_corners) return is_cubic ? Kind::cubic_aligned : Kind::linear_aligned;
  return is_cubic ? Kind::cubic : Kind::linear;
}

int64_t scaled_side(const Tensor& x, int64_t dim, double scale_factor) {
  const double size = static_cast<double>(x.size(dim)) * scale_factor;
  if (size < 1 || size >= 0x1p63) {
    fail("interpolate", "scale_factor {} turns a side of input {} into {}, which is not a size", scale_factor,
         x.shape(), size);
  }
  return static_cast<int64_t>(size);
}

}  // namespace

std::string name_of(InterpolateMode mode) {
  if (mode == InterpolateMode::nearest) return "nearest";
  return mode == InterpolateMode::bilinear ? "bilinear" : "bicubic";
}

void check_interpolation(std::string_view op, const InterpolateOptions& options) {
  const auto& [size, scale_factor, mode, align_corners, antialias] = options;
  const bool by_size = size.height > 0 && size.width > 0 && scale_factor == 0;
  const bool by_factor = scale_factor > 0 && std::isfinite(scale_factor) && size == 0;
  if (!by_size && !by_factor) {
    fail(op, "size is [{}, {}] and scale_factor is {}, but exactly one must be given, and be positive",
         size.height, size.width, scale_factor);
  }
  if ((align_corners || antialias) && mode == InterpolateMode::nearest)
    fail(op, "the mode is nearest, but {} expects bilinear or bicubic",
         antialias ? "antialias" : "align_corners");
  // PyTorch takes both, and then shifts the image so that the corners are not aligned.
  if (align_corners && antialias) fail(op, "got both align_corners and antialias, but expects at most one");
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  if (graph::is_watched())
    return graph::call("interpolate", {x},
                       {{"size", as_shape(options.size)},
                        {"scale_factor", options.scale_factor},
                        {"mode", name_of(options.mode)},
                        {"align_corners", options.align_corners},
                        {"antialias", options.antialias}},
                       [&] { return interpolate(x, options); });
  check_image("interpolate", x);
  check_interpolation("interpolate", options);
  const double factor = options.scale_factor;
  if (factor == 0) return resample_to("interpolate", x, kind_of(options), options.size);
  return resample_to("interpolate", x, kind_of(options),
                     {scaled_side(x, -2, factor), scaled_side(x, -1, factor)}, 1 / factor);
}

}  // namespace wick
