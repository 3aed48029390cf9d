// The shape and type of an image, and what a step makes of them. No random draw changes either, so a
// pipeline can be checked without any pixels.
#pragma once

#include "wick/data/transforms/steps.h"

namespace wick::data {

struct ImageSpec {
  static ImageSpec of(const Tensor& tensor) { return {tensor.shape(), tensor.dtype()}; }

  int64_t channels() const { return shape[0]; }
  Size2d size() const { return {shape[1], shape[2]}; }
  bool operator==(const ImageSpec&) const = default;

  Shape shape;
  DType dtype;
};

/// The shape and type of the step's result. It throws if the step cannot take such an image, or is a Lambda.
ImageSpec output_spec(const Step& step, const ImageSpec& image);

/// The size within which the crop is placed: the image's, with all its padding.
Size2d padded_size(const step::RandomCrop& crop, Size2d image);

}  // namespace wick::data
