// The shape and type of an image, and what a step makes of them. No random choice changes either, so a
// pipeline can be checked without any pixels.
#pragma once

#include "wick/data/transforms/steps.h"

namespace wick::data {

struct Form {
  static Form of(const Tensor& tensor) { return {tensor.shape(), tensor.dtype()}; }

  int64_t channels() const { return shape[0]; }
  Size2d size() const { return {shape[1], shape[2]}; }
  bool operator==(const Form&) const = default;

  Shape shape;
  DType dtype;
};

/// The form of the step's result. Throws if the step cannot take such an image. Not for a Lambda.
Form form_after(const Step& step, const Form& image);

/// The size within which the crop is placed: the image's, with all its padding.
Size2d padded_size(const step::RandomCrop& crop, Size2d image);

}  // namespace wick::data
