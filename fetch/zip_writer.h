// Writing a zip archive of uncompressed members that start at multiples of 64 bytes, so that they can be
// mapped. libarchive's writer cannot align them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "wick/base/atomic_file.h"
#include "wick/base/bytes.h"

namespace wick::io {

/// It always writes the 64-bit records, so that a small archive takes the same path as one past 4 GiB.
class ZipWriter {
 public:
  explicit ZipWriter(AtomicFile& file) : file_(file) {}

  /// `name` is UTF-8. The member is the pieces end to end.
  void add(const std::string& name, std::initializer_list<std::string_view> pieces);
  void finish();

 private:
  void write(std::string_view bytes);

  AtomicFile& file_;
  uint64_t offset_ = 0;
  uint64_t count_ = 0;
  std::string directory_;
};

}  // namespace wick::io
