// The tests' valid inputs, as starting points for the fuzz targets.
#pragma once

#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

#include "tests/support/files.h"

namespace wick::test {

/// Writes `bytes` into the target's corpus, if the variable WICK_FUZZ_CORPUS names a folder.
inline void offer_seed(const std::string& target, std::string_view bytes) {
  if (const char* corpus = std::getenv("WICK_FUZZ_CORPUS")) {
    write_file(std::filesystem::path(corpus) / target / std::to_string(std::hash<std::string_view>()(bytes)),
               bytes);
  }
}

}  // namespace wick::test
