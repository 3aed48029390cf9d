// Copies whose elements are moved along dimensions: padding, rolling and flipping.
#pragma once

#include <vector>

#include "wick/tensor/tensor.h"

namespace wick {

/// What lies before `a b c d`.
enum class PadMode : uint8_t {
  constant,   ///< The value.
  reflect,    ///< `d c b`.
  replicate,  ///< `a a a`.
  circular,   ///< `b c d`.
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;
};

/// `padding` is `{left, right, top, bottom, ...}`: a pair for each of the last dimensions, from the last one
/// backwards. A negative number crops.
Tensor pad(const Tensor& x, const std::vector<int64_t>& padding, const PadOptions& options = {});

/// Moves elements on by a shift along each of `dims`, and those that leave come back at the start. Without
/// `dims` it rolls the flattened tensor.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});

/// Reverses the order along each of `dims`, and along none if the list is empty.
Tensor flip(const Tensor& x, const Dims& dims);

}  // namespace wick
