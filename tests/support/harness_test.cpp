#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>

#include "tests/support/suite.h"
#include "wick/autograd/function.h"
#include "wick/ops/binary.h"
#include "wick/ops/relu.h"
#include "wick/ops/unary.h"
#include "wick/tensor/check.h"

namespace wick::test {
namespace {

using testing::HasSubstr;

WICK_TARGET_SUITE(Harness);

std::string product_fault(const Target& target, const Function& function) {
  return disagreement("harness/product", function, target);
}

/// The right value, with the first operand's gradient scaled.
Tensor product_with_gradient_times(Inputs in, double factor) {
  return autograd::record("product", in[0].detach() * in[1].detach(), in, in,
                          [factor](autograd::Backward& b) {
                            if (b.needs(0)) b.set(0, b.grad() * b.saved(1) * factor);
                            if (b.needs(1)) b.set(1, b.grad() * b.saved(0));
                          });
}

TEST_P(Harness, AcceptsTheRightFunction) {
  check("harness/product", [](Inputs in) { return product_with_gradient_times(in, 1); });
  check("harness/large_product", [](Inputs in) { return in[0] * in[1]; });
}

TEST_P(Harness, CatchesAWrongResult) {
  const double off = 1 + 4 * tolerance(target().dtype);
  EXPECT_THAT(product_fault(target(), [&](Inputs in) { return in[0] * in[1] * off; }), HasSubstr("result: "));
  EXPECT_THAT(product_fault(target(), [](Inputs in) { return (in[0] * in[1]).unsqueeze(0); }),
              HasSubstr("its shape is"));
  const DType other = target().dtype == DType::float32 ? DType::bfloat16 : DType::float32;
  EXPECT_THAT(product_fault(target(), [&](Inputs in) { return (in[0] * in[1]).to(other); }),
              HasSubstr("it is " + to_string(other)));
}

TEST_P(Harness, CatchesAWrongGradient) {
  const double off = 1 + 4 * tolerance(target().dtype);
  EXPECT_THAT(product_fault(target(), [&](Inputs in) { return product_with_gradient_times(in, off); }),
              HasSubstr("gradient 0 after pass 1"));
  EXPECT_THAT(product_fault(target(), [](Inputs in) { return in[0] * in[1].detach(); }),
              HasSubstr("gradient 1 after pass 1: it is undefined"));
  const auto overwriting = [](Inputs in) {
    in[0].set_grad({});
    return in[0] * in[1];
  };
  EXPECT_THAT(product_fault(target(), overwriting), HasSubstr("gradient 0 after pass 2"));
}

TEST_P(Harness, CatchesAFaultOfOneLayout) {
  const auto fault = [](Inputs in) { return in[0] * in[1] * (in[0].strides()[0] == 2 ? 2 : 1); };
  EXPECT_THAT(product_fault(target(), fault), HasSubstr("layout 2"));
}

TEST_P(Harness, CatchesAChangedInput) {
  const auto scribbling = [](Inputs in) {
    in[0].detach().mul_(2);
    return relu(in[0]) - (in[0].detach() - 1);
  };
  EXPECT_THAT(disagreement("harness/ones", scribbling, target()), HasSubstr("input 0 changed"));
}

TEST_P(Harness, CatchesOneWrongElementOfALargeCase) {
  const auto fault = [](Inputs in) {
    const Tensor error = zeros_like(in[0]);
    if (in[0].dtype() == target().dtype) error.select(0, 39).select(0, 999).fill_(1);
    return in[0] * in[1] + error;
  };
  EXPECT_THAT(disagreement("harness/large_product", fault, target()), HasSubstr("result: "));
}

TEST_P(Harness, CatchesAnInfinityInALargeCase) {
  const auto fault = [](Inputs in) {
    const Tensor error = zeros_like(in[0]);
    error.select(0, 39).select(0, 999).fill_(INFINITY);
    return in[0] * in[1] + error;
  };
  EXPECT_THAT(disagreement("harness/large_product", fault, target()), HasSubstr("result: it is not finite"));
}

TEST_P(Harness, RunsEveryCaseOfAGroup) {
  const std::string problems = disagreement("harness/group", [](Inputs in) { return abs(in[0]); }, target());
  EXPECT_THAT(problems, HasSubstr("harness/group/first"));
  EXPECT_THAT(problems, testing::Not(HasSubstr("harness/group/second")));
  expect_error([] { cases_under("harness/gro"); }, "there is no case");
}

TEST(Difference, WantsNanAndInfinityInPlace) {
  const std::vector<double> values{1, NAN, INFINITY, -INFINITY};
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < values.size(); ++j) {
      EXPECT_EQ(difference(tensor({values[i]}), tensor({values[j]}), 0.5).empty(), i == j);
    }
  }
}

TEST(Difference, ScalesWithTheExpectedValues) {
  EXPECT_NE(difference(tensor({2e-9}), tensor({1e-9}), 0.01), "");
  EXPECT_EQ(difference(tensor({1e9, 1.0}), tensor({1e9, 0.0}), 0.01), "");
  EXPECT_NE(difference(tensor({int64_t{1} << 60}), tensor({(int64_t{1} << 60) + 1}), 0), "");
}

TEST(ExpectError, WantsAnErrorWithTheText) {
  EXPECT_NONFATAL_FAILURE(expect_error([] {}, "text"), "nothing was thrown");
  EXPECT_NONFATAL_FAILURE(expect_error([] { fail("op", "other"); }, "text"), "op: other");
  EXPECT_NONFATAL_FAILURE(expect_error([] { throw Error("text"); }, "text"), "should name an op");
}

/// Tests run in many processes, so use is found in the sources: every string that opens a call.
std::set<std::string> first_arguments() {
  std::set<std::string> strings;
  for (const auto& file : std::filesystem::recursive_directory_iterator(tests_folder())) {
    if (file.path().extension() != ".cpp") continue;
    std::ifstream stream(file.path());
    for (std::string piece; std::getline(stream, piece, '(');) {
      const size_t quote = piece.find_first_not_of(" \n");
      if (quote == std::string::npos || piece[quote] != '"') continue;
      strings.insert(piece.substr(quote + 1, piece.find('"', quote + 1) - quote - 1));
    }
  }
  return strings;
}

TEST(Fixtures, EveryCaseIsUsed) {
  const std::set<std::string> used = first_arguments();
  for (const auto& file : std::filesystem::directory_iterator(tests_folder() / "fixtures/data")) {
    for (const std::string& name : cases_under(file.path().stem())) {
      std::string group = name;
      while (group.find('/') != std::string::npos && !used.contains(group)) group.erase(group.rfind('/'));
      EXPECT_THAT(group, HasSubstr("/")) << "no test uses " << name;
    }
  }
}

}  // namespace
}  // namespace wick::test
