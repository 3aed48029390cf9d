// The parameters that each step draws for one image, as torchvision's get_params does. A random step takes
// exactly one next_host_key(), whatever it draws.
#pragma once

#include "wick/data/transforms/affine.h"
#include "wick/data/transforms/auto_augment.h"
#include "wick/data/transforms/steps.h"
#include "wick/tensor/philox.h"

namespace wick::data {

/// A rectangle in an image's coordinates. What lies outside the image is padding.
struct Box {
  bool lies_within(Size2d image) const {
    return top >= 0 && left >= 0 && top + size.height <= image.height && left + size.width <= image.width;
  }
  bool operator==(const Box&) const = default;

  int64_t top;
  int64_t left;
  Size2d size;
};

// These expect an image that output_spec() has accepted.
Box choose_box(const step::Pad& pad, Size2d image);
Box choose_box(const step::RandomCrop& crop, Size2d image);
Box choose_box(const step::CenterCrop& crop, Size2d image);
Box choose_box(const step::RandomResizedCrop& crop, Size2d image);

bool choose_flip(const step::RandomHorizontalFlip& flip);
bool choose_flip(const step::RandomVerticalFlip& flip);

InverseAffine choose_rotation(const step::RandomRotation& rotation, Size2d image);
AffineParams choose_affine(const step::RandomAffine& affine, Size2d image);

std::vector<AugmentOp> choose_ops(const step::RandAugment& augment, Size2d image);
std::vector<AugmentOp> choose_ops(const step::TrivialAugmentWide& augment, Size2d image);

struct Erasure {
  /// It is empty if the image stays as it is.
  Box box;
  /// The start of the sequence from which noise is drawn.
  RandomKey noise;
};

Erasure choose_erasure(const step::RandomErasing& erasing, Size2d image);

enum class ColorProperty : uint8_t { brightness, contrast, saturation, hue };

struct Adjustment {
  ColorProperty property;
  /// A factor, or for the hue a fraction of a turn.
  float amount;
};

/// The least and greatest amount.
std::array<double, 2> range_of(const step::ColorJitter& jitter, ColorProperty property);
/// One adjustment for each property that varies, in a random order.
std::vector<Adjustment> choose_adjustments(const step::ColorJitter& jitter);

}  // namespace wick::data
