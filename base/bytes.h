// Plain values as the bytes of a binary format.
#pragma once

#include <string>

namespace wick::io {

/// The values end to end, each little-endian and as wide as its type.
template <class... Values>
std::string packed(Values... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

}  // namespace wick::io
