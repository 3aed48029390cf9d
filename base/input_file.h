// A file that a reader parses: its size, its bytes, and errors that name it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "wick/base/check.h"
#include "wick/base/descriptor.h"
#include "wick/base/op_error.h"

namespace wick::io {

class InputFile {
 public:
  /// `op` opens the error messages.
  InputFile(std::string op, std::filesystem::path path);
  /// The `size` bytes from `start` on in an open file, as a file of their own that errors call `path`.
  InputFile(std::string op, std::filesystem::path path, Descriptor descriptor, int64_t start, int64_t size)
      : op_(std::move(op)),
        path_(std::move(path)),
        descriptor_(std::move(descriptor)),
        start_(start),
        size_(size) {}

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }
  /// For a library that reads by itself. Its position is free to use. It reaches beyond a part of a file.
  int descriptor() const { return descriptor_.get(); }
  /// Reads all of `bytes`, or throws.
  void read(int64_t offset, void* destination, int64_t bytes) const;
  /// The first `bytes`, or the whole file if it is shorter.
  std::string head(int64_t bytes) const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) const {
    throw FileError(op_, path_, fmt::format(format, args...));
  }
  /// For a file that is not `wanted`. Says what it is, if it is something that people often get by mistake.
  [[noreturn]] void refuse_format(std::string_view wanted) const;

 private:
  std::string op_;
  std::filesystem::path path_;
  Descriptor descriptor_;
  int64_t start_ = 0;
  int64_t size_ = 0;
};

/// A file's own text as a message can show it: in quotes, on one line, and cut if it is long.
std::string quote(std::string_view text);

}  // namespace wick::io
