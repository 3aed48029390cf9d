// Changes to an image, with the names, defaults and values of torchvision's transforms.
//
// An image is [C, H, W] on the CPU: uint8, which is treated as torchvision treats a Pillow image, or, after
// ToTensor, float32. Sizes are {height, width}.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wick/data/batch.h"
#include "wick/ops/size2d.h"
#include "wick/tensor/tensor.h"

namespace wick::data {

/// Any of the transforms below. It is cheap to copy, and may be called from several threads at once.
class Transform {
 public:
  /// Changes nothing.
  Transform() = default;
  /// It leaves `image` as it is. Random choices come from the same sequence as rand().
  Tensor operator()(const Tensor& image) const;
  /// Transforms an image, and moves the pixels of its mask alike. The mask is [H, W] or [K, H, W], of any
  /// type, and keeps its values. Where it has no pixel to show, it gets `mask_fill`, such as an ignored
  /// label.
  Sample operator()(const Tensor& image, const Tensor& mask, double mask_fill) const;

  /// This type is internal.
  struct Steps;

 protected:
  explicit Transform(std::shared_ptr<const Steps> steps) : steps_(std::move(steps)) {}

 private:
  std::shared_ptr<const Steps> steps_;
};

/// The transform in torchvision's words, on one line. The text holds every setting exactly.
std::string to_string(const Transform& transform);

/// Runs transforms in turn: `Compose({Pad(4), RandomCrop(32), ToTensor()})`.
struct Compose : Transform {
  explicit Compose(const std::vector<Transform>& transforms);
};

enum class PaddingMode : uint8_t { constant, edge, reflect, symmetric };
enum class InterpolationMode : uint8_t { nearest, bilinear, bicubic };

/// Written as `4` or, in torchvision's order, `{left_and_right, top_and_bottom}`.
struct Padding : Size2d {
  constexpr Padding(int64_t all) : Size2d(all) {}
  constexpr Padding(int64_t left_and_right, int64_t top_and_bottom)
      : Size2d(top_and_bottom, left_and_right) {}
};

struct PadOptions {
  double fill = 0;
  PaddingMode padding_mode = PaddingMode::constant;
};

struct Pad : Transform {
  explicit Pad(Padding padding, const PadOptions& options = {});
};

struct RandomCropOptions {
  Padding padding = 0;
  bool pad_if_needed = false;
  double fill = 0;
  PaddingMode padding_mode = PaddingMode::constant;
};

struct RandomCrop : Transform {
  explicit RandomCrop(Size2d size, const RandomCropOptions& options = {});
};

struct CenterCropOptions {
  /// Whether an odd margin is halved downwards, as in transformers, and not to the even number.
  bool rounds_down = false;
};

/// An image that is too small is padded with black.
struct CenterCrop : Transform {
  explicit CenterCrop(Size2d size, const CenterCropOptions& options = {});
};

struct RandomHorizontalFlip : Transform {
  explicit RandomHorizontalFlip(double p = 0.5);
};

struct RandomVerticalFlip : Transform {
  explicit RandomVerticalFlip(double p = 0.5);
};

struct ResizeOptions {
  InterpolationMode interpolation = InterpolationMode::bilinear;
};

/// It antialiases when it shrinks an image.
struct Resize : Transform {
  /// `Resize(256)` sets the shorter side, and keeps the proportions.
  explicit Resize(int64_t shorter_side, const ResizeOptions& options = {});
  /// `Resize({224, 224})` sets both.
  explicit Resize(Size2d size, const ResizeOptions& options = {});
};

struct RandomResizedCropOptions {
  std::array<double, 2> scale = {0.08, 1};
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  InterpolationMode interpolation = InterpolationMode::bilinear;
};

struct RandomResizedCrop : Transform {
  explicit RandomResizedCrop(Size2d size, const RandomResizedCropOptions& options = {});
};

/// A range of angles, written as `{low, high}`, or as `30` for -30 to 30.
struct Degrees {
  constexpr Degrees(double reach) : low(0 - reach), high(reach) {}
  constexpr Degrees(double low, double high) : low(low), high(high) {}

  double low;
  double high;
};

struct RandomRotationOptions {
  InterpolationMode interpolation = InterpolationMode::nearest;
  /// {x, y} in pixels. The default is the middle.
  std::optional<std::array<double, 2>> center{};
  double fill = 0;
};

/// Turns the image anticlockwise, and keeps its size.
struct RandomRotation : Transform {
  explicit RandomRotation(Degrees degrees, const RandomRotationOptions& options = {});
};

struct RandomAffineOptions {
  /// The greatest shift, as fractions of the width and of the height.
  std::array<double, 2> translate = {0, 0};
  std::array<double, 2> scale = {1, 1};
  /// This one is along x. torchvision takes both shears as one list of four.
  Degrees shear = 0;
  Degrees shear_y = 0;
  InterpolationMode interpolation = InterpolationMode::nearest;
  double fill = 0;
  /// {x, y} in pixels. The default is the middle.
  std::optional<std::array<double, 2>> center{};
};

/// Shears, scales, turns clockwise and shifts the image, and keeps its size.
struct RandomAffine : Transform {
  explicit RandomAffine(Degrees degrees, const RandomAffineOptions& options = {});
};

struct RandAugmentOptions {
  int64_t num_ops = 2;
  /// The bin of every op's magnitude, counted from 0.
  int64_t magnitude = 9;
  int64_t num_magnitude_bins = 31;
  InterpolationMode interpolation = InterpolationMode::nearest;
  double fill = 0;
};

/// Runs some of fourteen changes of geometry and colour on a uint8 image.
struct RandAugment : Transform {
  explicit RandAugment(const RandAugmentOptions& options = {});
};

struct TrivialAugmentWideOptions {
  int64_t num_magnitude_bins = 31;
  InterpolationMode interpolation = InterpolationMode::nearest;
  double fill = 0;
};

/// Runs one of RandAugment's ops on a uint8 image, at a random magnitude from a wider range.
struct TrivialAugmentWide : Transform {
  explicit TrivialAugmentWide(const TrivialAugmentWideOptions& options = {});
};

struct ColorJitterOptions {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};

struct ColorJitter : Transform {
  explicit ColorJitter(const ColorJitterOptions& options);
};

struct Grayscale : Transform {
  explicit Grayscale(int64_t num_output_channels = 1);
};

/// Converts uint8 to float32, and divides by 255.
struct ToTensor : Transform {
  ToTensor();
};

struct Normalize : Transform {
  /// Each list has one value for each channel, or one for all.
  Normalize(const std::vector<double>& mean, const std::vector<double>& std);
};

struct RandomErasingOptions {
  double p = 0.5;
  std::array<double, 2> scale = {0.02, 0.33};
  std::array<double, 2> ratio = {0.3, 3.3};
  double value = 0;
  /// Erases with standard normal noise instead, as torchvision's value="random" does.
  bool random_value = false;
};

/// Overwrites a random box. Its place is usually last, after Normalize.
struct RandomErasing : Transform {
  explicit RandomErasing(const RandomErasingOptions& options = {});
};

/// A function of your own. In a loader, what it draws with rand() and the like depends only on the sample.
struct Lambda : Transform {
  explicit Lambda(std::function<Tensor(const Tensor& image)> function);
};

}  // namespace wick::data
