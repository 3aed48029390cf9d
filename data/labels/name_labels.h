// Images whose names hold their labels, as "cat.12.jpg" and "great_dane_3.jpg" do.
#pragma once

#include "wick/data/labels/find_images.h"

namespace wick::data {

std::vector<FoundSplit> read_name_labels(const Folder& root);

}  // namespace wick::data
