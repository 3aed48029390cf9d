// Finding MNIST's files, under the names and in the folders that different sources give them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "wick/data/image_dataset.h"
#include "wick/data/sets/mnist_or_fashion.h"

namespace wick::data {

/// These names lack ".gz".
std::string idx_images_name(Split split);
std::string idx_labels_name(Split split);

/// The folders of IDX files, the .npz files and the split's CSV files, in order of choice. A file of either
/// split makes a place, so that both splits come from the same set, and a CSV file may therefore be missing.
std::vector<std::filesystem::path> find_mnist(const std::filesystem::path& root, MnistKind kind, Split split);
std::string describe_mnist_search(MnistKind kind, Split split);

}  // namespace wick::data
