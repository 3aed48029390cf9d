// An image file's bytes, read a window at a time, so that a header costs one small read.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>

#include "wick/base/input_file.h"

namespace wick::data {

int64_t big_endian(std::string_view bytes);
int64_t little_endian(std::string_view bytes);

class ImageFile : public io::InputFile {
 public:
  using InputFile::InputFile;

  /// The view is good until the next call. It throws if the file ends too early.
  std::string_view bytes(int64_t offset, int64_t count) {
    if (offset < start_ || offset + count > end_) load(offset, count);
    return {window_.get() + (offset - start_), static_cast<size_t>(count)};
  }
  /// As many of those bytes as the file has.
  std::string_view up_to(int64_t offset, int64_t count) {
    return bytes(offset, std::clamp<int64_t>(size() - offset, 0, count));
  }
  /// After this, nothing more is read, and every view stays good.
  std::string_view whole() { return bytes(0, size()); }

  uint8_t byte(int64_t offset) { return bytes(offset, 1)[0]; }
  /// Unsigned numbers of up to 4 bytes.
  int64_t big_endian(int64_t offset, int64_t count) { return data::big_endian(bytes(offset, count)); }
  int64_t little_endian(int64_t offset, int64_t count) { return data::little_endian(bytes(offset, count)); }

  /// Whether `mark` is anywhere from `offset` on. It looks at the end first.
  bool has_after(int64_t offset, std::string_view mark);

  [[noreturn]] void refuse_as_cut() const;

 private:
  void load(int64_t offset, int64_t count);

  std::unique_ptr<char[]> window_;
  int64_t start_ = 0;
  int64_t end_ = 0;
};

/// Whether `test` holds for any of a few files, which are spread over the `count` that `open` gives. A bad
/// file counts for nothing here, and is refused when it is read.
bool any_sampled_file(int64_t count, const std::function<ImageFile(int64_t index)>& open,
                      bool (*test)(ImageFile& file));

inline const uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace wick::data
