// What a Transform holds: a flat list of steps, each of which but Lambda is plain data.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "wick/data/transforms.h"

namespace wick::data {
namespace step {

struct Pad {
  Size2d padding;
  PadOptions options;
};
struct RandomCrop {
  Size2d size;
  RandomCropOptions options;
};
struct CenterCrop {
  Size2d size;
  CenterCropOptions options{};
};
struct RandomHorizontalFlip {
  double p;
};
struct RandomVerticalFlip {
  double p;
};
struct Resize {
  Size2d size;
  /// Whether `size` is the shorter side, twice.
  bool keeps_proportions;
  ResizeOptions options;
};
struct RandomResizedCrop {
  Size2d size;
  RandomResizedCropOptions options;
};
struct RandomRotation {
  Degrees degrees;
  RandomRotationOptions options;
};
struct RandomAffine {
  Degrees degrees;
  RandomAffineOptions options;
};
struct RandAugment {
  RandAugmentOptions options;
};
struct TrivialAugmentWide {
  TrivialAugmentWideOptions options;
};
struct ColorJitter {
  ColorJitterOptions options;
};
struct Grayscale {
  int64_t channels;
};
struct ToTensor {};
struct Normalize {
  float mean_of(int64_t channel) const { return static_cast<float>(mean[channel % std::ssize(mean)]); }
  float std_of(int64_t channel) const { return static_cast<float>(std[channel % std::ssize(std)]); }

  std::vector<double> mean;
  std::vector<double> std;
};
struct RandomErasing {
  RandomErasingOptions options;
};
struct Lambda {
  /// The function is shared, so that composing does not copy what it captured.
  std::shared_ptr<const std::function<Tensor(const Tensor&)>> function;
};

}  // namespace step

using Step =
    std::variant<step::Pad, step::RandomCrop, step::CenterCrop, step::RandomHorizontalFlip,
                 step::RandomVerticalFlip, step::Resize, step::RandomResizedCrop, step::RandomRotation,
                 step::RandomAffine, step::RandAugment, step::TrivialAugmentWide, step::ColorJitter,
                 step::Grayscale, step::ToTensor, step::Normalize, step::RandomErasing, step::Lambda>;

inline const char* name_of(const Step& step) {
  constexpr std::array names{"Pad",
                             "RandomCrop",
                             "CenterCrop",
                             "RandomHorizontalFlip",
                             "RandomVerticalFlip",
                             "Resize",
                             "RandomResizedCrop",
                             "RandomRotation",
                             "RandomAffine",
                             "RandAugment",
                             "TrivialAugmentWide",
                             "ColorJitter",
                             "Grayscale",
                             "ToTensor",
                             "Normalize",
                             "RandomErasing",
                             "Lambda"};
  static_assert(names.size() == std::variant_size_v<Step>);
  return names[step.index()];
}

struct Transform::Steps {
  /// The steps live as long as any copy of `transform`.
  static std::span<const Step> of(const Transform& transform);

  std::vector<Step> list;
};

/// Whether the step is one of these.
template <class... Kinds>
bool is(const Step& step) {
  return (std::holds_alternative<Kinds>(step) || ...);
}

/// Runs the steps on the host. The result may be a view of `image`, which stays as it is.
Tensor apply_steps(std::span<const Step> steps, const Tensor& image);

}  // namespace wick::data
