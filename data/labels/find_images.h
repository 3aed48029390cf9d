// Telling how a set of images is laid out, and which splits it has.
#pragma once

#include <functional>

#include "wick/data/images/folder_tree.h"
#include "wick/data/images/image_index.h"
#include "wick/data/images/split_name.h"
#include "wick/data/open_images.h"

namespace wick::data {

struct FoundSplit {
  Role role;
  /// The folder that holds its class folders, if it has such.
  const Folder* folder;
  /// Lists its images, with `classes` if there are any. Call it once.
  std::function<ImageIndex(const std::vector<std::string>& classes)> index;
};

struct FoundImages {
  /// It keeps the splits' folders alive.
  std::shared_ptr<const Folder> tree{};
  /// Such as "Images with a label file". It is empty for class folders.
  std::string layout{};
  /// The labelled ones, in the order train, val, test. There is at least one.
  std::vector<FoundSplit> splits{};
};

/// It opens no image whose name tells that it is one.
FoundImages find_images(const std::filesystem::path& path, const OpenImagesOptions& options);

}  // namespace wick::data
