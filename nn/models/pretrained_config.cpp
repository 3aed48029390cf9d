#include "wick/nn/models/pretrained_config.h"

#include "wick/nn/models/create.h"
#include "wick/nn/models/pretrained/source.h"
#include "wick/tensor/check.h"

namespace wick::nn::models {

Preprocessing Preprocessing::at_size(int64_t image_size) const {
  if (image_size < 1 || crop_size < 1)
    fail("at_size", "the sizes are {} and {}, but both must be at least 1", crop_size, image_size);
  Preprocessing scaled = *this;
  scaled.crop_size = image_size;
  scaled.resize_size = image_size * resize_size / crop_size;
  return scaled;
}

PretrainedConfig pretrained_config(std::string_view name, const std::filesystem::path& source) {
  const ModelInfo& row = info(name);
  PretrainedConfig config{{.crop_size = row.crop_size,
                           .resize_size = row.resize_size,
                           .is_bicubic = row.is_bicubic,
                           .mean = row.mean,
                           .std = row.std}};
  if (source.empty()) return config;
  const pretrained::Source found("pretrained_config", source);
  config.class_names = found.class_names;
  if (std::optional<Preprocessing> stated = found.preprocessing()) {
    // A run whose images all had one size may never have resized them.
    if (stated->crop_size == 0) {
      stated->crop_size = row.crop_size;
      stated->resize_size = row.resize_size;
    }
    config.preprocessing = *stated;
  }
  return config;
}

}  // namespace wick::nn::models
