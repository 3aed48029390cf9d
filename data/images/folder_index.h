// The image files under a root of class folders, in torchvision's order.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace wick::data {

/// A compact list of paths, each of which takes 9 bytes and its file's name.
class PathList {
 public:
  /// The files added from now on are in this folder.
  void enter(std::string folder);
  void add(std::string_view name);
  /// `indices` is in rising order.
  void remove(const std::vector<int64_t>& indices);
  void shrink_to_fit();

  int64_t size() const { return std::ssize(name_starts_); }
  std::string operator[](int64_t index) const;

 private:
  struct Folder {
    std::string path;
    int64_t first_name_start;
  };

  std::vector<Folder> folders_;
  std::string names_;  ///< Each name ends in a zero.
  std::vector<int64_t> name_starts_;
};

struct FolderIndex {
  /// The folder that holds the class folders: the root, or one that the root wraps.
  std::string root;
  std::vector<std::string> classes;
  /// The splits that lie beside the class folders.
  std::vector<std::string> left_out;
  PathList paths;
  std::vector<int64_t> labels;
  /// Files and folders that are no part of the set. What is inside such a folder is not counted.
  int64_t ignored = 0;
  /// An ignored file that is neither hidden nor a system's litter, since its owner may miss it.
  std::string ignored_example;
};

/// `classes` and `extensions` are ImageFolder's options. It opens only files whose names do not tell.
FolderIndex index_folder(const std::filesystem::path& root, const std::vector<std::string>& classes,
                         const std::vector<std::string>& extensions);

/// With these, an ImageFolder has the samples of torchvision's.
std::vector<std::string> torchvision_extensions();

}  // namespace wick::data
