#include "wick/base/numbers.h"

#include <gtest/gtest.h>

namespace wick {
namespace {

TEST(Numbers, MustBeTheWholeOfTheirText) {
  EXPECT_EQ(parse_number("-010"), -10);
  EXPECT_EQ(parse_number<double>("2.5e-1"), 0.25);
  for (const char* bad : {"", "1 ", " 1", "1.0", "0x1", "9223372036854775808"})
    EXPECT_EQ(parse_number(bad), std::nullopt) << bad;
  EXPECT_EQ(parse_number<uint64_t>("-1"), std::nullopt);
}

TEST(Numbers, AreCountedWithCommas) {
  EXPECT_EQ(with_commas(-123), "-123");
  EXPECT_EQ(with_commas(-1234567), "-1,234,567");
  EXPECT_EQ(counted(1, "class", "classes"), "1 class");
  EXPECT_EQ(counted(0, "class", "classes"), "0 classes");
  EXPECT_EQ(counted(100000, "image"), "100,000 images");
}

}  // namespace
}  // namespace wick
