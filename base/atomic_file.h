// Writing a file so that a kill or a full disk leaves either the old one or the whole new one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "wick/base/descriptor.h"

namespace wick::io {

/// Writes beside `path`. Destroyed before commit(), it leaves nothing behind. Nor does a kill, if the
/// file system has files without names.
class AtomicFile {
 public:
  /// `op` opens the error messages.
  AtomicFile(std::string op, std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// Whether `path` has the kind of name under which a file is written before commit().
  static bool is_temporary(const std::filesystem::path& path);

  void write(const void* data, int64_t bytes);
  /// Where what was written can be read, until commit().
  std::filesystem::path written() const;
  /// Syncs what was written, and renames it to `path`.
  void commit();
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  std::string op_;
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor descriptor_;
  bool is_nameless_ = true;
};

}  // namespace wick::io
