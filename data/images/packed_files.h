// The files inside archives, by path and in any order. A member's path is "archive/member".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/data/images/image_file.h"

namespace wick::data {

/// Add the files, call finish(), and then read from any thread. Members are read from their place in the
/// archive. Those that cannot be, as in a gzipped tar, are copied to a temporary file that has no name.
class PackedFiles {
 public:
  /// `root` is the one archive, or a folder that holds all that will be added.
  explicit PackedFiles(const std::string& root);

  void add_archive(const io::InputFile& archive);
  /// Adds a file of the disk as it is.
  void add_file(const io::InputFile& file);
  /// Keeps a copy of `bytes`, which came from `origin`.
  void add_copy(const io::InputFile& origin, const std::string& member, std::string_view bytes);
  void finish();

  ImageFile open(const std::string& op, const std::string& path) const;
  /// A copy in memory, for a library that reads a descriptor by itself.
  io::InputFile open_alone(const std::string& op, const std::string& path) const;
  bool contains(const std::string& path) const;

  struct Listing {
    std::vector<std::string> folders;
    std::vector<std::string> files;
  };
  Listing list(const std::string& folder) const;

 private:
  struct Member {
    int64_t name_start;
    int64_t offset;
    int64_t size;
    /// Its place in `holders_`, or `in_copies`.
    int32_t holder;
    bool is_deflated;
  };
  static constexpr int32_t in_copies = -1;

  void add(std::string_view path, int64_t offset, int64_t size, int32_t holder, bool is_deflated = false);
  void copy(const io::InputFile& origin, std::string_view bytes);
  std::string_view name_of(const Member& member) const { return &names_[member.name_start]; }
  /// The first member whose name is not less than `name`.
  std::vector<Member>::const_iterator find(std::string_view name) const;

  std::string prefix_;
  std::vector<std::string> holders_;
  io::Descriptor copies_{-1};
  int64_t copied_bytes_ = 0;
  std::string names_;  ///< Each is a path below the root, and ends in a zero.
  std::vector<Member> members_;
};

/// Whether the name ends as a zip's or a tar's does.
bool has_archive_name(std::string_view name);
std::string_view without_archive_ending(std::string_view name);

}  // namespace wick::data
