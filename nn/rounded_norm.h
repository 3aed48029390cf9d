// A layer norm that does its reader's rounding under Autocast.
#pragma once

#include "wick/nn/normalization.h"

namespace wick::nn {

/// norm(x) for a `reader` that only passes it to products. Under Autocast, where no hook would see the
/// difference, it is bfloat16 already, which spares a float32 tensor and a pass in each direction.
Tensor normalized_for(Layer& reader, LayerNorm& norm, const Tensor& x);

}  // namespace wick::nn
