// An image file as a C library reads it: through callbacks, from which nothing may throw.
#pragma once

#include <exception>

#include "wick/data/images/image_file.h"

namespace wick::data {

struct FileStream {
  /// Reads all of `count` bytes, or none.
  bool read(void* destination, int64_t count) noexcept try {
    if (position < 0 || count < 0 || count > file.size() - position) file.refuse_as_cut();
    file.bytes(position, count).copy(static_cast<char*>(destination), count);
    position += count;
    return true;
  } catch (...) {
    failure = std::current_exception();
    return false;
  }

  /// Throws what a read did, once the library has returned.
  void check() const {
    if (failure) std::rethrow_exception(failure);
  }

  ImageFile& file;
  int64_t position = 0;
  std::exception_ptr failure{};
};

}  // namespace wick::data
