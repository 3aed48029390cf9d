// A training program's photos: the splits of the folder that --data names, read as its flags say.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "wick/data/transforms.h"
#include "wick/train/flags.h"

namespace wick::training {

struct PhotoOptions {
  data::Transform train_transform = data::ToTensor();
  data::Transform test_transform = data::ToTensor();
  /// A folder to score on, in place of a split of --data.
  std::filesystem::path val{};
  /// Holds out this share of each class of the training photos, to score on in place of any other.
  double val_fraction = 0;
  /// Leaves out the files that cannot be decoded, and lists them on the standard error.
  bool skip_bad_images = false;
  /// Turns photos upright even under --keep-quirks.
  bool apply_exif = false;
  /// The value that is white in 16-bit images; 0 finds it from the training set.
  int64_t white_level = 0;
  /// Takes every folder of --data for a class, even where they look like splits.
  bool no_splits = false;
};

struct Photos {
  std::shared_ptr<const data::Dataset> train{};
  /// It is labelled and read as the training set is. It is null if there is none, or with --no-eval.
  std::shared_ptr<const data::Dataset> test{};
  std::vector<std::string> classes{};
};

/// Under --keep-quirks it lists and reads the files as torchvision does. A resumed run gets them as it first
/// did, each on the same side. Every rank must call it.
Photos open_photos(const Flags& flags, const PhotoOptions& options = {});

}  // namespace wick::training
