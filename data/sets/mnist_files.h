// Finding MNIST's files, under the names and in the folders that different sources give them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "wick/data/image_dataset.h"

namespace wick::data {

enum class MnistKind : uint8_t { digits, fashion };

/// Without ".gz".
std::string idx_images_name(Split split);
std::string idx_labels_name(Split split);

/// A folder of IDX files, an .npz file or the split's CSV file. A file of either split settles the place, so
/// that both splits always come from the same set.
std::optional<std::filesystem::path> find_mnist(const std::string& op, const std::filesystem::path& root,
                                                MnistKind kind, Split split);
std::string describe_mnist_search(MnistKind kind, Split split);

}  // namespace wick::data
