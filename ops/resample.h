// What average pooling and resizing share.
#pragma once

#include <string>
#include <string_view>

#include "wick/ops/interpolate.h"
#include "wick/ops/kernels/resample.h"

namespace wick {

/// The op `name` on the checked image or batch `x`, with its gradient.
Tensor resample(std::string_view name, const Tensor& x, const ResampleAxis& rows,
                const ResampleAxis& columns);

/// The same for the kinds that have no window. A `step` is as ResampleAxis has it.
Tensor resample_to(std::string_view name, const Tensor& x, ResampleAxis::Kind kind, Size2d size,
                   double step = 0);

std::string name_of(InterpolateMode mode);

/// Refuses options that fit no input.
void check_interpolation(std::string_view op, const InterpolateOptions& options);

}  // namespace wick
