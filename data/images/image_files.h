// The images of an index, decoded as they are asked for.
#pragma once

#include "wick/data/image_folder.h"
#include "wick/data/image_source.h"
#include "wick/data/images/image_index.h"

namespace wick::data {

/// Checks the files as the options say. The index already has their classes.
std::shared_ptr<const ImageSource> open_index(ImageIndex index, const ImageFolderOptions& options);

}  // namespace wick::data
