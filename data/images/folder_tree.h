// A tree of folders and image files. A folder is listed when it is first asked for, and only once.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace wick::data {

class PackedFiles;

/// A folder is not thread-safe.
class Folder {
 public:
  struct Contents {
    /// The folders and the images are in Python's order.
    std::vector<Folder> folders;
    /// Each name ends in a zero.
    std::string image_names;
    int64_t image_count = 0;
    /// How many entries are neither, and the least name among them that is not hidden or a system's litter.
    int64_t others = 0;
    std::string other_example;
    /// The files that are neither images, nor annotations of one, nor litter. Each name ends in a zero.
    std::string other_names;
  };

  /// `op` opens the error messages. Without `extensions`, an image is told by its name or by its content.
  /// With `packed`, the tree is that of its files, and not the disk's.
  Folder(std::string_view op, const std::filesystem::path& root, const std::vector<std::string>& extensions,
         std::shared_ptr<const PackedFiles> packed = nullptr);

  std::string_view op() const;
  const std::vector<std::string>& extensions() const;
  const std::shared_ptr<const PackedFiles>& packed() const;
  const std::string& path() const { return path_; }
  /// That of an archive lacks its ending.
  const std::string& name() const { return name_; }
  std::string path_of(std::string_view entry) const;

  const Contents& contents() const;
  /// The images that lie in this folder itself.
  std::vector<std::string_view> images() const;
  /// Those of `other_names`, in Python's order.
  std::vector<std::string_view> other_files() const;
  /// The folders in this one that have images, at any depth.
  std::vector<const Folder*> filled() const;

 private:
  struct Rules;
  using Identity = std::pair<dev_t, ino_t>;

  Folder(const Folder& parent, std::string name, Identity identity);

  [[noreturn]] void refuse(const std::string& path) const;
  Contents list() const;
  /// Each adds the folders to `contents`, and returns the files.
  std::vector<std::string> list_disk(Contents& contents) const;
  std::vector<std::string> list_packed(Contents& contents) const;
  bool has_images() const;

  std::shared_ptr<const Rules> rules_;
  std::string path_;
  std::string name_;
  /// This folder and those that hold it. A link to one of them would never end.
  std::vector<Identity> ancestors_;
  mutable std::unique_ptr<Contents> contents_;
};

/// The order in which Python sorts the names of files, and so torchvision.
bool before_in_python(std::string_view a, std::string_view b);

std::vector<std::string> names_of(const std::vector<const Folder*>& folders);
/// The first few names, for a message.
std::string listed(const std::vector<std::string>& names);

}  // namespace wick::data
