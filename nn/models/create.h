// The table of ready-made models, by name.
#pragma once

#include <limits>
#include <string_view>

#include "wick/nn/models/model.h"

namespace wick::nn::models {

/// The defaults are those of most of torchvision's models.
struct ModelInfo {
  std::string name;
  std::function<std::unique_ptr<Model>(const Head& head, int64_t image_size)> make;
  /// What load_pretrained takes by default. Empty if there are no such weights.
  std::string weights{};

  /// The sides of the images that it can take, which are multiples of `size_step`.
  int64_t min_size = 1;
  int64_t max_size = std::numeric_limits<int64_t>::max();
  int64_t size_step = 1;

  /// Its preprocessing: the shorter side is resized, the centre is cropped, and values from 0 to 1 are
  /// normalised.
  int64_t crop_size = 224;
  int64_t resize_size = 256;
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
  /// Otherwise the resizing is bilinear.
  bool is_bicubic = false;

  /// The sides that it can take, in words: "32 or more", "25 to 56" or "16, 32, 48, ...".
  std::string sizes() const;
  /// Throws, with those words, unless it can take this side.
  void check_size(int64_t image_size) const;
};

struct CreateOptions {
  /// The side of the images that the model will see, which must be one that it can take. 0 stands for its
  /// crop_size. Only a model with position embeddings is bound to it.
  int64_t image_size = 0;
};

/// "resnet18", "vgg16" and so on.
std::vector<std::string> names();
const ModelInfo& info(std::string_view name);
std::unique_ptr<Model> create(std::string_view name, const Head& head, CreateOptions options = {});

}  // namespace wick::nn::models
