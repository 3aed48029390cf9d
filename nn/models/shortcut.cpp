#include "wick/nn/models/shortcut.h"

#include <algorithm>

#include "wick/autograd/engine.h"
#include "wick/ops/binary.h"
#include "wick/ops/broadcast.h"
#include "wick/ops/scale.h"
#include "wick/tensor/creation.h"

namespace wick::nn::models {

Tensor add_to_shortcut(const Tensor& shortcut, StochasticDepth& depth, const Tensor& y, const Tensor& scale) {
  if (depth.has_forward_hooks() || !autograd::is_tracked(y))
    return shortcut + depth(scale.defined() ? y * scale : y);
  if (!depth.is_training() || depth.p() == 0)
    return scale.defined() ? add_scaled(shortcut, y, scale) : shortcut + y;
  // Dropping a sample's factors drops its branch, and draws the same random numbers.
  Shape shape = y.shape();
  std::fill(shape.begin() + 1, shape.end(), 1);
  const Tensor kept = depth(ones(shape, {result_type(shortcut, y), y.device()}));
  return add_scaled(shortcut, y, scale.defined() ? kept * scale : kept);
}

}  // namespace wick::nn::models
