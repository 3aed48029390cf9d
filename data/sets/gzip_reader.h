// A file's bytes, unpacked if they are gzip's, whatever its name says.
#pragma once

#include <memory>
#include <string>

#include "wick/base/input_file.h"

struct gzFile_s;

namespace wick::data {

class GzipReader {
 public:
  /// The file must outlive the reader.
  explicit GzipReader(const io::InputFile& file);

  /// The file cannot hold more than this.
  int64_t most_bytes() const;
  /// Returns fewer than `bytes` only at the end, where the checksum is verified.
  int64_t read(void* destination, int64_t bytes);
  /// Adds the next piece to `text`, and returns whether there was one.
  bool append_to(std::string& text);

 private:
  const io::InputFile& file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  int64_t unpacked_ = 0;
};

}  // namespace wick::data
