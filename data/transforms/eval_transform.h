// The transform for prediction, derived from the one that a run stored.
#pragma once

#include "wick/data/transforms.h"

namespace wick::data {

/// The transform with a central crop in place of each random crop, and without the other random steps.
Transform without_randomness(const Transform& transform);

/// Puts steps before `transform` that give an image the channels and size of the training images.
/// `trained_on` is their [C, H, W], or empty if they differed. No Resize is added if `transform` resizes
/// before it crops or pads.
Transform for_any_image(const Transform& transform, const Shape& trained_on);

}  // namespace wick::data
