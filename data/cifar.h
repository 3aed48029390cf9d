// CIFAR-10 and CIFAR-100: colour images [3, 32, 32], held in memory as bytes.
#pragma once

#include <filesystem>

#include "wick/data/image_dataset.h"

namespace wick::data {

class Cifar10 : public ImageDataset {
 public:
  /// `path` is the folder of the binary or the Python edition, its .tar.gz, or the parent of either.
  Cifar10(const std::filesystem::path& path, Split split, const StandardSetOptions& options = {});
};

/// Its labels are the 100 fine ones.
class Cifar100 : public ImageDataset {
 public:
  /// It takes the same forms as Cifar10.
  Cifar100(const std::filesystem::path& path, Split split, const StandardSetOptions& options = {});
};

}  // namespace wick::data
