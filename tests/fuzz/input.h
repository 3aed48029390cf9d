// What the fuzz targets share.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "wick/tensor/error.h"

namespace wick::fuzz {

/// The path of a file in memory that holds the bytes, until the next call.
inline std::filesystem::path as_file(const uint8_t* data, size_t size) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  return "/proc/self/fd/" + std::to_string(descriptor);
}

/// An Error is the right answer to bad input. Any other exception is a finding.
template <class Parse>
int parses_or_refuses(const Parse& parse) {
  try {
    parse();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace wick::fuzz
