// Reading a known number of bytes from front to back: a file, a part of one, or a member of an archive.
#pragma once

#include <bit>
#include <functional>
#include <string>
#include <string_view>

#include "wick/base/input_file.h"

namespace wick::io {

static_assert(std::endian::native == std::endian::little, "the formats' numbers are read as they lie");

/// Every read past the end is refused before anything is allocated. A copy has its own position.
class Cursor {
 public:
  /// A function that reads all of `bytes`, or throws.
  using Fetch = std::function<void(int64_t offset, void* destination, int64_t bytes)>;

  /// The whole file, which must outlive the cursor.
  explicit Cursor(const InputFile& file);
  /// Errors name `member` after the file.
  Cursor(const InputFile& file, std::string member, int64_t size, Fetch fetch);

  int64_t left() const { return end_ - position_; }
  /// Refuses a file that has fewer than `bytes` left.
  void require(int64_t bytes) const;

  /// Large reads go straight to `destination`.
  void read(void* destination, int64_t bytes);
  std::string text(int64_t bytes);
  /// A little-endian number.
  template <class T>
  T number() {
    T value{};
    read(&value, sizeof value);
    return value;
  }
  /// Passes over the next `bytes`, and returns a cursor on them.
  Cursor split(int64_t bytes);
  /// A cursor on bytes that were made from this one's, with the same errors.
  Cursor derived(int64_t size, Fetch fetch) const { return {*file_, member_, size, std::move(fetch)}; }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) const {
    file_->refuse("{}{}", member_.empty() ? "" : "in " + quote(member_) + ", ", fmt::format(format, args...));
  }

 private:
  const InputFile* file_;
  std::string member_;
  Fetch fetch_;
  int64_t position_ = 0;
  int64_t end_;
  /// The last `buffered_` bytes of `buffer_` are those at `position_`.
  std::string buffer_;
  int64_t buffered_ = 0;
};

}  // namespace wick::io
