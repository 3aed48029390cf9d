// Small pictures of the images that a model got wrong, and of where it looked.
#pragma once

#include <string>
#include <vector>

#include "wick/train/metrics.h"

namespace wick::training::report {

struct Thumbnail {
  Mistake mistake;
  /// The image's file, or its number.
  std::string name;
  /// The image as the model saw it, and the same under its Grad-CAM. Each is a JPEG file, or empty.
  std::string image{};
  std::string map{};
};

/// For the first few dozen of the mistakes that `model` made on `scored`, or for none if its samples are no
/// images. It changes nothing in the model or the random state.
std::vector<Thumbnail> draw_thumbnails(nn::Layer& model, const data::Dataset& scored,
                                       const Evaluation& evaluation);

}  // namespace wick::training::report
