// Image files that a program lists itself, with their labels.
#pragma once

#include <filesystem>
#include <vector>

#include "wick/data/image_folder.h"

namespace wick::data {

/// The files are read and checked as an ImageFolder's are, and keep their order.
class ImageList : public ImageDataset {
 public:
  /// `targets` is int64 [N] for one label each, or [N, classes] of zeros and ones for several. The option
  /// `classes` names the labels, which are otherwise "0", "1" and so on. `extensions` has no effect.
  ImageList(const std::vector<std::filesystem::path>& files, const Tensor& targets,
            const ImageFolderOptions& options = {});
};

}  // namespace wick::data
