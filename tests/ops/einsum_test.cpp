#include "wick/ops/einsum.h"

#include "tests/support/suite.h"
#include "wick/nn/lambda.h"
#include "wick/nn/record.h"
#include "wick/ops/autocast.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Einsum);

TEST_P(Einsum, Equations) {
  for (const std::string& name : cases_under("einsum/equation")) {
    const std::string equation = name.substr(name.rfind('/') + 1);
    check(name, [&](Inputs in) { return einsum(equation, in); });
  }
}

TEST(EinsumRules, OneOperandMayHoldIntegers) {
  EXPECT_EQ(einsum("ii", {arange(9).reshape({3, 3})}).item<int64_t>(), 12);
}

TEST(EinsumRules, FollowsAutocast) {
  const Autocast autocast;
  EXPECT_EQ(einsum("i,j", {ones({2}), ones({3}).to(DType::bfloat16)}).dtype(), DType::bfloat16);
}

TEST(EinsumRules, IsOneEntryInTheRecord) {
  nn::Lambda layer([](const Tensor& x) { return einsum("ii,ij->j", {x, x}); });
  EXPECT_EQ(to_string(nn::record(layer, ones({2, 2}))), "%0 [2] = einsum(input, input, equation=ii,ij->j)\n");
}

TEST(EinsumRules, RefusesBadInput) {
  const Tensor x = ones({2, 3});
  const auto refuses = [](std::string_view equation, const std::vector<Tensor>& operands,
                          std::string_view text) { expect_error([&] { einsum(equation, operands); }, text); };
  refuses("", {}, "einsum: got 0 operands, but expects 1 or 2");
  refuses("ij,ij,ij", {x, x, x}, "got 3 operands");
  refuses("ij", {Tensor()}, "undefined");
  refuses("ij,jk", {x}, "is for 2 operands, but it got 1");
  refuses("i", {x}, "names 1 dimensions of operand 0, but [2, 3] has 2");
  refuses("ij...k", {x}, "names 3 dimensions");
  refuses("i1", {x}, "stray '1'");
  refuses("..ij", {x}, "stray '.'");
  refuses("ij->i->j", {x}, "stray '-'");
  refuses("ij->k", {x}, "has 'k', but no operand does");
  refuses("ij->ii", {x}, "repeats 'i'");
  refuses("ii", {ones({3, 1})}, "'i' has a size of 1 in dimension 1 of [3, 1], but of 3 before");
  refuses("ij,jk", {x, x}, "'j' has a size of 2 in dimension 0 of [2, 3], but of 3 before");
  refuses("...,...", {x, ones({2})}, "'...' has a size of 2");
  refuses("abcde,fghi", {ones({1, 1, 1, 1, 1}), ones({1, 1, 1, 1})}, "has 9 dimensions");
  refuses("ij,ij", {x, x.to(DType::float64)}, "float64");
  refuses("ij,ij", {x, x.to(DType::int64)}, "int64");
}

}  // namespace
}  // namespace wick::test
