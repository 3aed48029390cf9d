// A fixture that runs `wick` from the outside, in a folder of its own.
#pragma once

#include <gmock/gmock.h>

#include "tests/recipes/process.h"
#include "tests/support/files.h"

namespace wick::test {

using Words = std::vector<std::string>;

struct ToolTest : testing::Test {
  Ended wick(Words words) const {
    words.insert(words.begin(), WICK_TOOL);
    return run_in(dir.path(), words);
  }

  /// Each of `texts` is in one of its two outputs, which it returns.
  std::string expect(const Words& words, int status, const Words& texts) const {
    const Ended ended = wick(words);
    std::string all = ended.out + ended.errors;
    EXPECT_EQ(ended.status, status) << all;
    for (const std::string& text : texts) EXPECT_THAT(all, testing::HasSubstr(text));
    return all;
  }

  TempDir dir;
};

}  // namespace wick::test
