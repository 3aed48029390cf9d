// Image files, in one folder for each class.
#pragma once

#include <filesystem>

#include "wick/data/image_dataset.h"

namespace wick::data {

struct ImageFolderOptions {
  Transform transform = ToTensor();
  /// The class of each label; by default the folders' names, sorted. Give a validation set those of the
  /// training set, so that a class that it lacks does not shift the labels.
  std::vector<std::string> classes{};
  /// Decodes every file at the start, and leaves out those that fail.
  bool skip_bad_images = false;
  /// Turns each photo as its EXIF tag says. PyTorch does not.
  bool apply_exif_orientation = false;
  /// Keeps decoded images in memory, up to this many bytes.
  int64_t cache_bytes = 0;
  /// Reads each file's header at the start, so that most bad files and mixed sizes show before training.
  bool check_files = true;
};

struct BadImage {
  std::filesystem::path path;
  std::string reason;
};

/// Classes and files come in torchvision's order, and every image is RGB.
class ImageFolder : public ImageDataset {
 public:
  explicit ImageFolder(const std::filesystem::path& root, const ImageFolderOptions& options = {});

  std::filesystem::path path(int64_t index) const;
  /// What `skip_bad_images` left out.
  const std::vector<BadImage>& skipped() const;
};

}  // namespace wick::data
