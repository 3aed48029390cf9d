// WebDataset shards: tar files in which the image KEY.jpg has its label in KEY.cls or KEY.json.
#pragma once

#include "wick/data/labels/find_images.h"

namespace wick::data {

/// `root` is a tree of packed files. The result is empty if they are no such shards.
std::vector<FoundSplit> read_web_dataset(const Folder& root);

}  // namespace wick::data
