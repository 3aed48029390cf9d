// A set's image files and their labels, before any file is opened.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wick/data/images/image_file.h"

namespace wick::data {

class PackedFiles;

/// A compact list of paths, each of which takes 9 bytes and its file's name.
class PathList {
 public:
  /// The files lie in `packed`, or on the disk if that is null.
  explicit PathList(std::shared_ptr<const PackedFiles> packed = nullptr) : packed_(std::move(packed)) {}

  /// The files added from now on are in this folder.
  void enter(const std::string& folder);
  void add(std::string_view name);
  /// Adds a file of any folder. Of one below `root`, it keeps only the rest of the path.
  void add_path(std::string_view path, const std::string& root);
  /// `indices` is in rising order.
  void remove(const std::vector<int64_t>& indices);
  void shrink_to_fit();

  int64_t size() const { return std::ssize(name_starts_); }
  std::string operator[](int64_t index) const;
  bool is_packed() const { return packed_ != nullptr; }
  ImageFile open(const std::string& op, int64_t index) const;

 private:
  struct Folder {
    std::string prefix;
    int64_t first_name_start;
  };

  std::shared_ptr<const PackedFiles> packed_;
  std::vector<Folder> folders_;
  std::string names_;  ///< Each name ends in a zero.
  std::vector<int64_t> name_starts_;
};

struct ImageIndex {
  /// It opens the error messages.
  std::string op = "open_images";
  /// The folder or archive that holds the images.
  std::string root{};
  /// Where the labels come from, such as "labels.csv". It is empty if they are the folders' names.
  std::string labelled_by{};
  std::vector<std::string> classes{};
  /// The splits that lie beside the class folders.
  std::vector<std::string> left_out{};
  PathList paths = PathList();
  /// Each file's class or, if there are `label_sets`, its place in those.
  std::vector<int64_t> labels{};
  /// The sets of classes that files have, each in rising order. It is empty for one label each.
  std::vector<std::vector<int64_t>> label_sets{};
  /// Files and folders that are no part of the set. What is inside such a folder is not counted.
  int64_t ignored = 0;
  /// An ignored file that is neither hidden nor a system's litter, since its owner may miss it.
  std::string ignored_example{};

  std::vector<int64_t> classes_of(int64_t file) const;
  /// Gives every class its place in `given`, and refuses one that is in use and has none.
  void relabel(const std::vector<std::string>& given);
  void make_multilabel();
};

/// What goes in front of a name to make its path in `folder`.
inline std::string with_slash(const std::string& folder) {
  return folder.empty() || folder.ends_with('/') ? folder : folder + '/';
}

}  // namespace wick::data
