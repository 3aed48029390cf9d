// Leaving a layer's input size to be worked out, as in Keras:
//
//   Sequential(Input({1, 28, 28}), Conv2d(infer, 32, 3), Flatten(), Linear(infer, 10))
#pragma once

#include <optional>

#include "wick/tensor/tensor.h"

namespace wick::nn {

/// A number of input channels or features, or `infer`.
using InputSize = std::optional<int64_t>;
inline constexpr InputSize infer{};

/// One sample of what a Sequential will be given: its shape leaves out the batch dimension.
struct Input {
  explicit Input(const Shape& shape, DType dtype = DType::float32) : shape(shape), dtype(dtype) {}

  Shape shape;
  DType dtype;
};

}  // namespace wick::nn
