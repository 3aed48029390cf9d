// A training program's photos: the splits of the set that --data names, read as its flags say.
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
  /// A CSV or TSV file of names and labels.
  std::filesystem::path labels{};
  /// Takes each label from its file's name.
  bool labels_from_names = false;
  /// The share that is held out if there is nothing else to score on, up to about 10,000 photos. A class of
  /// one photo gives none.
  double default_val_fraction = 0;
  /// The weights that the run starts from, if not those of --init. If they are an earlier run's, no photo
  /// that it trained on is held out.
  std::filesystem::path pretrained{};
  /// Leaves copies of training photos out of a split to score on, and counts them on the standard error.
  bool skip_copies = false;
};

struct Photos {
  std::shared_ptr<const data::Dataset> train{};
  /// It is labelled and read as the training set is. It is null if there is none, or with --no-eval.
  std::shared_ptr<const data::Dataset> test{};
  std::vector<std::string> classes{};
  /// The photos of `train` under the test transform.
  std::shared_ptr<const data::Dataset> plain_train{};
  /// The labels of `train`, in its order: int64 [N], or float32 [N, classes] if `is_multilabel`.
  Tensor targets{};
  bool is_multilabel = false;
};

/// Under --keep-quirks it lists and reads the files as torchvision does. A resumed run gets them as it first
/// did, each on the same side. Every rank must call it.
Photos open_photos(const Flags& flags, const PhotoOptions& options = {});

}  // namespace wick::training
