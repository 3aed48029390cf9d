#include "tests/support/suite.h"
#include "wick/ops/interpolate.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Resize);

constexpr InterpolateMode bicubic = InterpolateMode::bicubic;

void check_each(const std::vector<std::string>& names, InterpolateOptions options, const Target& target) {
  for (const std::string& name : names) {
    const std::vector<double> s = fixture(name).at("settings").to_vector<double>();
    options.size = {static_cast<int64_t>(s[0]), static_cast<int64_t>(s[1])};
    options.scale_factor = s[2];
    EXPECT_EQ(disagreement(name, [&](Inputs in) { return interpolate(in[0], options); }, target), "");
  }
}

TEST_P(Resize, Bicubic) {
  check_each(cases_under("resize/bicubic"), {.mode = bicubic}, target());
  check_each(cases_under("resize/bicubic_aligned"), {.mode = bicubic, .align_corners = true}, target());
}

TEST_P(Resize, Antialiased) {
  check_each(cases_under("resize/bicubic_antialiased"), {.mode = bicubic, .antialias = true}, target());
  check_each(cases_under("resize/bilinear_antialiased"),
             {.mode = InterpolateMode::bilinear, .antialias = true}, target());
}

TEST(ResizeErrors, NameTheOptionsThatDoNotGoTogether) {
  const Tensor x = ones({1, 4, 4});
  expect_error([&] { interpolate(x, {.size = 2, .antialias = true}); },
               "antialias expects bilinear or bicubic");
  expect_error(
      [&] { interpolate(x, {.size = 2, .mode = bicubic, .align_corners = true, .antialias = true}); },
      "both align_corners and antialias");
}

}  // namespace
}  // namespace wick::test
