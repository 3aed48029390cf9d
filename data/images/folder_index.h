// The image files under a root of class folders, in torchvision's order.
#pragma once

#include <string>
#include <vector>

#include "wick/data/images/folder_tree.h"
#include "wick/data/images/image_index.h"

namespace wick::data {

/// `classes` is ImageFolder's option. It opens only files whose names do not tell.
ImageIndex index_folder(const Folder& root, const std::vector<std::string>& classes);

/// With these, an ImageFolder has the samples of torchvision's.
std::vector<std::string> torchvision_extensions();

}  // namespace wick::data
