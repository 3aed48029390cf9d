// The files inside a zip, tar or gzipped tar archive, one after another. Nothing is written to the disk.
//
//   for (Archive archive(file); archive.next();) {
//     if (archive.name().ends_with(".bin")) parse(archive.content());
//   }
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "wick/base/cursor.h"

namespace wick::io {

/// The limit for the compressed members of one archive together.
inline constexpr int64_t max_unpacked_bytes = int64_t{8} << 30;

bool is_zip(const InputFile& file);
/// Whether it is a tar without gzip around it.
bool is_tar(const InputFile& file);

class Archive {
 public:
  /// The file must outlive it.
  explicit Archive(const InputFile& file, int64_t most_unpacked_bytes = max_unpacked_bytes);
  ~Archive();

  /// Moves to the next regular file, if there is one. Only the call that returns false verifies the checksum
  /// of a gzipped tar, so go on to the end.
  bool next();
  /// The member's name with its folders, as in "cifar-10-batches-bin/test_batch.bin".
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }

  /// The name of a link that next() has passed over, if there was one.
  const std::string& passed_link() const { return passed_link_; }

  struct Place {
    int64_t offset;
    bool is_deflated;
  };
  /// Where the member's bytes begin in the file. There is no such place in a gzipped tar.
  std::optional<Place> place() const;

  // Call one of these at most, once for each member.

  /// The cursor lasts until next(), and cannot split(). Reading the last byte verifies a zip member's
  /// checksum.
  Cursor content();
  /// This cursor lasts as long as the file. A compressed member is unpacked into memory now; any other is
  /// read from its place on demand, with no checksum.
  Cursor lasting_content();

 private:
  struct Reader;

  void unpack(void* destination, int64_t bytes);
  [[noreturn]] void refuse_damage() const;

  const InputFile& file_;
  int64_t most_unpacked_bytes_;
  std::unique_ptr<Reader> reader_;
  std::string name_;
  std::string passed_link_;
  int64_t size_ = 0;
  bool is_stored_ = false;
  int64_t stored_bytes_ = 0;
  int64_t unpacked_bytes_ = 0;
};

}  // namespace wick::io
