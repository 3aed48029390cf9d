// A run's transform, made fit for images from anywhere.
#pragma once

#include "wick/data/transforms.h"

namespace wick::data {

/// The same with the middle in place of each random crop, and without flips and jitter.
Transform without_chance(const Transform& transform);

/// `transform`, after whatever makes an image like those of training, which were `trained_on`: [C, H, W] if
/// they had one size, or else empty. The size is left to a transform that resizes before it crops or pads.
Transform for_any_image(const Transform& transform, const Shape& trained_on);

}  // namespace wick::data
