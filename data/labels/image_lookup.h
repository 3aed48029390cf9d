// Finding the image that a label file means, by its name with or without its folders and its ending.
#pragma once

#include <deque>
#include <unordered_map>

#include "wick/data/images/folder_tree.h"
#include "wick/data/images/split_name.h"

namespace wick::data {

/// A folder that holds images itself.
struct ImagePlace {
  const Folder* folder;
  /// The split that its name, or that of a folder above it, stands for.
  Role role;
};

/// Every such folder from `root` down, in order.
std::vector<ImagePlace> image_places(const Folder& root);

/// Images are known by their numbers, which count from 0 to size().
class ImageLookup {
 public:
  /// `places` lie in `root`, which must outlive this.
  ImageLookup(const Folder& root, std::vector<ImagePlace> places);

  /// The images that fit `listed` best. A path that leaves the root starts from `base`.
  std::vector<int64_t> find(std::string_view listed, const std::filesystem::path& base);

  int64_t size() const { return std::ssize(entries_) + std::ssize(outside_); }
  std::string path(int64_t image) const;
  /// It is null for a file outside the root.
  const ImagePlace* place(int64_t image) const;

 private:
  struct Entry {
    size_t stem_hash;
    int64_t place;
    const char* name;
  };

  std::vector<int64_t> find_inside(std::string_view listed) const;
  /// The places whose paths end as `folder` does, or the one with whose path `folder` ends.
  const std::vector<int64_t>& places_like(std::string_view folder) const;

  bool is_packed_;
  /// The root's absolute path, with a slash at its end.
  std::string whole_root_;
  std::vector<ImagePlace> places_;
  /// Sorted by hash, and then by place.
  std::vector<Entry> entries_;
  /// Each place's path below the root, composed.
  std::deque<std::string> paths_;
  /// Places by those paths, and by each ending of them.
  std::unordered_map<std::string_view, std::vector<int64_t>> by_path_, by_ending_;
  std::deque<std::string> outside_;
  std::unordered_map<std::string_view, int64_t> outside_numbers_;
};

/// The name without an ending such as ".jpg".
std::string_view image_stem(std::string_view name);

}  // namespace wick::data
