// Files that the first release wrote, which every later one must go on from. Never make them anew.
//
//   run/               toy --device cpu --precision fp64 --steps 8
//   search/            bowl --search --device cpu --steps 8
//   parts.safetensors  Parts of resume_test.cpp, after two steps
#pragma once

#include "tests/support/fixture.h"

namespace wick::test {

inline std::filesystem::path format1(const std::string& name) {
  return tests_folder() / "train/format1" / name;
}

inline void copy_format1(const std::string& name, const std::filesystem::path& to) {
  std::filesystem::copy(format1(name), to, std::filesystem::copy_options::recursive);
}

}  // namespace wick::test
