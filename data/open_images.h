// Labelled images as people have them: in class folders, with a label file, or packed into archives.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/data/image_folder.h"

namespace wick::data {

enum class WhichSplits : uint8_t {
  all,
  train,
  /// `train` and `val`, or `test` if there is no `val`.
  train_and_scored,
  /// `val` and `test`. A set that has neither comes whole, as `test`.
  scored,
};

struct OpenImagesOptions {
  /// How every split is read. To score a model, give its `classes` and `white_level` here.
  ImageFolderOptions images{};
  WhichSplits splits = WhichSplits::all;
  /// A CSV or TSV file of names and labels. By default one is sought if the images are not in class folders.
  std::filesystem::path labels{};
  /// Takes each label from its file's name, as in "cat.12.jpg" or "great_dane_3.jpg".
  bool labels_from_names = false;
  /// Gives multi-hot targets even if no image has several labels.
  bool multilabel = false;
  /// Takes every folder for a class, even where they look like splits.
  bool no_splits = false;
  /// Another set to take for `val`, in place of this one's `val` and `test`.
  std::filesystem::path val{};
};

/// The splits share their classes and their white level. Those that are absent or not asked for are empty.
struct ImageSplits {
  std::optional<ImageDataset> train{};
  std::optional<ImageDataset> val{};
  std::optional<ImageDataset> test{};
};

/// `path` is a folder, a label file, a zip or tar archive, or a Parquet file. `train` is always there if it
/// is asked for.
ImageSplits open_images(const std::filesystem::path& path, const OpenImagesOptions& options = {});

}  // namespace wick::data
