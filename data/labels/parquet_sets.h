// Hugging Face's Parquet files, with a column of images and one of labels.
#pragma once

#include "wick/data/labels/find_images.h"

namespace wick::data {

/// `root` is the one file, or a folder that holds all of `files`. Their names and folders tell their splits.
std::vector<FoundSplit> read_parquet_set(const std::string& root, const std::vector<std::string>& files);

}  // namespace wick::data
