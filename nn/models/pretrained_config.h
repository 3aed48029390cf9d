// What pretrained weights expect of an image, and what their outputs stand for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace wick::nn::models {

/// An image is resized, its centre is cropped, and values from 0 to 1 are normalised.
/// training::eval_transform makes the transform.
struct Preprocessing {
  /// The side of the images that the model sees.
  int64_t crop_size = 0;
  int64_t resize_size = 0;
  /// Whether `resize_size` is the shorter side, and not both sides.
  bool keeps_proportions = true;
  /// Otherwise the resizing is bilinear.
  bool is_bicubic = false;
  /// As in data::CenterCropOptions.
  bool crop_rounds_down = false;
  /// One value for each of the three channels, or none if images are not normalised.
  std::vector<double> mean{};
  std::vector<double> std{};

  /// The same view of an image, at another size.
  Preprocessing at_size(int64_t image_size) const;
  bool operator==(const Preprocessing&) const = default;
};

struct PretrainedConfig {
  Preprocessing preprocessing{};
  /// Empty if the source has none.
  std::vector<std::string> class_names{};
};

/// What `source`, which is as for load_pretrained, says of its weights. If it is empty, or a bare file, the
/// preprocessing is that in the row of the model `name`.
PretrainedConfig pretrained_config(std::string_view name, const std::filesystem::path& source);

}  // namespace wick::nn::models
