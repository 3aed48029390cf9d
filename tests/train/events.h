// Reading back the scalars of a folder's event files. tensorboard_check.py does so with TensorBoard's reader.
#pragma once

#include <cstring>
#include <map>

#include "tests/support/files.h"

namespace wick::test {

/// The steps and values of each tag.
using Scalars = std::map<std::string, std::vector<std::pair<int64_t, float>>>;

inline Scalars read_scalars(const std::filesystem::path& folder) {
  Scalars scalars;
  for (const std::string& name : names_in(folder)) {
    if (name.find("tfevents") == std::string::npos) continue;
    const std::string bytes = read_file(folder / name);
    size_t at = 0;
    const auto varint = [&] {
      uint64_t number = 0;
      for (int shift = 0;; shift += 7) {
        number |= uint64_t{bytes.at(at) & 0x7FU} << shift;
        if ((bytes.at(at++) & 0x80) == 0) return number;
      }
    };
    // Each record is its length and a checksum, the time, the other fields, and a checksum.
    for (size_t end = 0; end < bytes.size();) {
      uint64_t length = 0;
      std::memcpy(&length, bytes.substr(end, 8).data(), 8);
      at = end + 12 + 9;
      end += 12 + length + 4;
      if (varint() != 0x10) continue;
      const auto step = static_cast<int64_t>(varint());
      // The keys and lengths of the summary and its value, and the key of the tag.
      for (int i = 0; i < 5; ++i) varint();
      const size_t tag_length = varint();
      float value = 0;
      std::memcpy(&value, bytes.substr(end - 8, 4).data(), 4);
      scalars[bytes.substr(at, tag_length)].emplace_back(step, value);
    }
  }
  return scalars;
}

}  // namespace wick::test
