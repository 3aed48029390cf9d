// The facts about each standard set: its classes and sizes, and where torchvision gets it and puts it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace wick::data {

struct RemoteFile {
  /// The path under the root. Its last part is the file's name on the mirrors.
  std::filesystem::path path;
  std::string md5;
};

struct StandardSet {
  /// The name of the set's class, which opens the errors.
  std::string name;
  std::vector<std::string> classes;
  int64_t train_size;
  int64_t test_size;
  std::vector<std::string> mirrors;
  std::vector<RemoteFile> files;
  /// The folder under the root into which the files are unpacked.
  std::filesystem::path folder;
  /// These tell a set from one whose files look the same. Each is the CRC-32 and then the Adler-32 of the
  /// pixels of one of a split's first 16 images.
  std::vector<uint64_t> known_images{};
};

struct StandardSets {
  StandardSet mnist;
  StandardSet fashion_mnist;
  StandardSet cifar10;
  StandardSet cifar100;
};

/// Only tests change it, to stand small files in for the real ones.
StandardSets& standard_sets();

}  // namespace wick::data
