#include "wick/ops/describe.h"

#include <gmock/gmock.h>

#include "tests/support/target.h"
#include "wick/base/text.h"

namespace wick::test {
namespace {

TEST(Describe, NamesTheThreadsInstructionsAndLibrary) {
  const Threads threads(3);
  EXPECT_THAT(describe(Device::cpu()),
              testing::MatchesRegex(R"(cpu \(3 threads, [a-z0-9]+, (oneDNN|Eigen).*\))"));
}

// CTest also runs this under each cap. If a cap were ignored, those runs would only repeat the first.
TEST(Describe, NamesNoWiderInstructionsThanTheCap) {
  const std::string cap = io::environment("WICK_CPU_ISA");
  const std::string allowed = cap == "baseline" ? cap
                              : cap == "avx2"   ? "baseline|avx2"
                                                : "baseline|avx2|avx512";
  EXPECT_THAT(describe(Device::cpu()), testing::ContainsRegex(", (" + allowed + "), "));
}

}  // namespace
}  // namespace wick::test
