// Image files, in one folder for each class.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/data/image_dataset.h"

namespace wick::data {

struct ImageFolderOptions {
  Transform transform = ToTensor();
  /// The class of each label; by default the folders' names, sorted. Give a validation set those of the
  /// training set, so that a class that it lacks does not shift the labels.
  std::vector<std::string> classes{};
  /// Decodes every file at the start, and leaves out those that fail.
  bool skip_bad_images = false;
  /// Turns each photo as its EXIF tag says.
  bool apply_exif_orientation = true;
  /// Keeps decoded images in memory, up to this many bytes.
  int64_t cache_bytes = 0;
  /// Reads each file's header at the start, so that most bad files and mixed sizes show before training.
  bool check_files = true;
  /// Takes the colour that is stored under a transparent pixel, as Pillow does, in place of white.
  bool drop_alpha = false;
  /// The 16-bit value that becomes 255, as do all above it. By default it is the first of 255, 511, 1023 and
  /// so on that no value in the set exceeds. Give a validation set that of the training set.
  std::optional<int64_t> white_level{};
  /// Takes only the files with these endings, such as ".jpg", in either case. By default it takes every file
  /// that is an image by its name or by its content.
  std::vector<std::string> extensions{};
};

/// Classes and files come in torchvision's order, and every image is RGB.
class ImageFolder : public ImageDataset {
 public:
  explicit ImageFolder(const std::filesystem::path& root, const ImageFolderOptions& options = {});

  std::filesystem::path path(int64_t index) const;
};

/// Each split is a folder of class folders, for an ImageFolder.
struct Splits {
  std::filesystem::path train;
  std::optional<std::filesystem::path> val{};
  std::optional<std::filesystem::path> test{};
};

/// Finds a data set's labelled splits, by their names and by the class folders that they share. For a plain
/// folder of classes, `train` is that folder. It refuses a layout that can be read in two ways.
Splits find_splits(const std::filesystem::path& root);

}  // namespace wick::data
