// Changes to one image on the CPU. Each takes uint8 or float32 [C, H, W] with dense rows, and gives such an
// image, which may be a view of its argument. Bytes follow Pillow's arithmetic, and floats PyTorch's.
#pragma once

#include "wick/data/transforms/random_params.h"

namespace wick::data {

/// The image, or if need be a copy, with each row dense in the order W, C. Rows may be any distance apart.
Tensor with_dense_rows(const Tensor& image);

/// The result is a view if the box lies within the image.
Tensor cut(const Tensor& image, const Box& box, const PadOptions& padding);
/// Swaps left and right.
Tensor mirror(const Tensor& image);
Tensor upside_down(const Tensor& image);
/// The result has the image's size. Floats cannot be bicubic.
Tensor warp(const Tensor& image, const InverseAffine& map, InterpolationMode interpolation, double fill);
Tensor resize(const Tensor& image, Size2d size, InterpolationMode interpolation);
/// Makes only the `window` of the resized image, which lies within `size`.
Tensor resize(const Tensor& image, Size2d size, const Box& window, InterpolationMode interpolation);

// These two take 1 or 3 channels.
Tensor to_grey(const Tensor& image, int64_t channels);
Tensor adjust(const Tensor& image, const Adjustment& adjustment);

/// Moves each value `factor` times as far from that of a smoothed image.
Tensor sharpen(const Tensor& bytes, float factor);
/// Keeps the highest bits of each value.
Tensor posterize(const Tensor& bytes, int bits);
/// Inverts the values from the threshold up.
Tensor solarize(const Tensor& bytes, double threshold);
/// Stretches each channel to the whole range.
Tensor autocontrast(const Tensor& bytes);
/// Makes each channel's histogram flat.
Tensor equalize(const Tensor& bytes);

Tensor to_float(const Tensor& bytes);
Tensor normalize(const Tensor& floats, const step::Normalize& step);

}  // namespace wick::data
