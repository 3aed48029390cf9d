// Making tensors, reading them back, and changing them in place. Expected values are PyTorch's.
#include <gmock/gmock.h>
#include <wick/wick.h>

#include <array>
#include <cmath>

#include "tests/support/suite.h"

namespace wick::test {
namespace {

using testing::ElementsAre;

WICK_TARGET_SUITE(Creation);

TEST_P(Creation, FillsWithConstants) {
  const TensorOptions options = target().options();
  EXPECT_THAT(zeros({2}, options).to_vector<double>(), ElementsAre(0, 0));
  EXPECT_THAT(ones({1, 3}, options).to_vector<double>(), ElementsAre(1, 1, 1));
  EXPECT_EQ(full({}, -2.5, options).item(), -2.5);
  EXPECT_THAT(eye(2, options).to_vector<double>(), ElementsAre(1, 0, 0, 1));
  EXPECT_EQ(zeros({3, 0}, options).shape(), Shape({3, 0}));
  EXPECT_EQ(ones({2}, options).dtype(), target().dtype);
  EXPECT_EQ(ones({2}, options).device(), target().device);
}

TEST_P(Creation, CountsInSteps) {
  const TensorOptions options = target().options();
  EXPECT_THAT(arange(3, options).to_vector<double>(), ElementsAre(0, 1, 2));
  EXPECT_THAT(arange(5, 0, -2, options).to_vector<double>(), ElementsAre(5, 3, 1));
  EXPECT_THAT(arange(1, 2.5, 0.5, options).to_vector<double>(), ElementsAre(1, 1.5, 2));
  EXPECT_THAT(linspace(-1, 1, 5, options).to_vector<double>(), ElementsAre(-1, -0.5, 0, 0.5, 1));
  EXPECT_THAT(linspace(3, 9, 1, options).to_vector<double>(), ElementsAre(3));
}

TEST_P(Creation, LikeKeepsTheOrderInMemory) {
  const Tensor model = ones({2, 3, 4, 5}, target().options()).contiguous(MemoryFormat::channels_last);
  EXPECT_EQ(zeros_like(model).strides(), Shape({60, 1, 15, 3}));
  EXPECT_EQ(ones_like(model.slice(3, 0, 5, 2)).strides(), Shape({36, 1, 9, 3}));
}

TEST_P(Creation, ChangesThroughViews) {
  const Tensor x = zeros({2, 3}, target().options());
  x.select(1, 0).fill_(7);
  x.slice(1, 1).copy_(tensor({1, 2}));
  x.transpose(0, 1).add_(tensor({1, 10}, target().options()), 2).mul_(0.5);
  EXPECT_THAT(x.to_vector<double>(), ElementsAre(4.5, 1.5, 2, 13.5, 10.5, 11));
}

TEST_P(Creation, ReadsAnOverlappingSourceBeforeWriting) {
  const Tensor x = arange(5, target().options());
  x.slice(0, 1).copy_(x.slice(0, 0, 4));
  EXPECT_THAT(x.to_vector<double>(), ElementsAre(0, 0, 1, 2, 3));
  const Tensor square = arange(4, target().options()).reshape({2, 2});
  EXPECT_THAT(square.add_(square.transpose(0, 1)).to_vector<double>(), ElementsAre(0, 3, 3, 6));
}

TEST(CreationTypes, FollowTheValues) {
  EXPECT_EQ(tensor({1, 2}).dtype(), DType::int64);
  EXPECT_EQ(tensor({1, 2.5}).dtype(), DType::float32);
  EXPECT_EQ(tensor({true, false}).dtype(), DType::boolean);
  EXPECT_EQ(full({1}, 3).dtype(), DType::int64);
  EXPECT_EQ(arange(3).dtype(), DType::int64);
  EXPECT_EQ(arange(3.0).dtype(), DType::float32);
  EXPECT_EQ(tensor(std::vector<double>{1}).dtype(), DType::float64);
  EXPECT_THAT(tensor(std::vector<bool>{true, false}).to_vector<bool>(), ElementsAre(true, false));
  EXPECT_TRUE(tensor(std::vector<float>{1}, {.requires_grad = true}).requires_grad());
}

TEST_P(Creation, KeepsEveryBitOfAnInt64) {
  constexpr int64_t odd = (int64_t{1} << 60) + 1;
  const TensorOptions there{.device = target().device};
  EXPECT_EQ(tensor({odd}, there).item<int64_t>(), odd);
  EXPECT_EQ(full({}, odd, there).add_(2).item<int64_t>(), odd + 2);
  EXPECT_THAT(arange(odd, odd + 2, 1, there).to_vector<int64_t>(), ElementsAre(odd, odd + 1));
}

TEST(CreationTypes, RoundToTheEvenBFloat16) {
  const Tensor x = tensor({1.00390625, 1.01171875, 3.4e38, NAN}).to(DType::bfloat16);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 1.015625, INFINITY, testing::IsNan()));
}

TEST(Shapes, CountFromTheEndAndOutliveTemporaries) {
  EXPECT_EQ(zeros({2, 3}).shape()[-1], 3);
  int64_t sum = 0;
  for (const int64_t size : zeros({2, 3}).shape()) sum += size;
  EXPECT_EQ(sum, 5);
}

TEST(FromBlob, SharesTheBufferUntilTheLastViewGoes) {
  std::array<float, 6> buffer{0, 1, 2, 3, 4, 5};
  int deletions = 0;
  Tensor column =
      from_blob(buffer.data(), {3, 2}, {.strides = {1, 3}, .deleter = [&](void*) { ++deletions; }})
          .select(1, 1);
  EXPECT_THAT(column.to_vector<float>(), ElementsAre(3, 4, 5));
  column.zero_();
  EXPECT_THAT(buffer, ElementsAre(0, 1, 2, 0, 0, 0));
  EXPECT_EQ(deletions, 0);
  column = {};
  EXPECT_EQ(deletions, 1);
}

TEST(CreationErrors, NameTheCause) {
  std::array<double, 2> buffer{};
  expect_error([] { zeros({2, -1}); }, "[2, -1], but sizes must not be negative");
  expect_error([] { zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, "9 dimensions, but the limit is 8");
  expect_error([] { empty({int64_t{1} << 40, int64_t{1} << 40}); }, "more elements than an int64");
  expect_error([] { empty({int64_t{1} << 62}); }, "more bytes than an int64");
  expect_error([] { full({1}, 256, {.dtype = DType::uint8}); }, "256, but uint8 cannot hold it");
  expect_error([] { zeros({1}, {.dtype = DType::int64, .requires_grad = true}); },
               "is int64, but a floating");
  expect_error([] { zeros({1}, {.device = Device::cuda(99)}); }, "cuda:99");
  expect_error([] { arange(0, 5, 0); }, "steps of 0 do not lead from 0 to 5");
  expect_error([] { arange(0, 5, -1); }, "steps of -1");
  expect_error([] { from_blob(nullptr, {1}); }, "the buffer is null");
  expect_error([&] { from_blob(buffer.data(), {2}, {.strides = {-1}}); }, "strides [-1]");
  expect_error([&] { from_blob(reinterpret_cast<char*>(buffer.data()) + 1, {1}); }, "not aligned");
  expect_error([] { zeros({2}).item(); }, "[2] has 2 elements, but exactly 1");
  expect_error([] { zeros({2}).data<double>(); }, "is float32, but float64 was asked for");
  expect_error([] { full({}, 300).item<uint8_t>(); },
               "the element is 300, but the type asked for holds 0 to 255");
  expect_error([] { full({}, NAN).item<int64_t>(); }, "the element is nan");
  expect_error([] { zeros({2, 3}).shape()[2]; }, "index 2 is out of range for [2, 3]");
  expect_error([] { Tensor().shape(); }, "undefined tensor");
}

TEST(InPlaceErrors, LeaveTheTensorAsItWas) {
  const Tensor x = ones({2});
  const Tensor weight = ones({2}, {.requires_grad = true});
  expect_error([&] { weight.add_(x); }, "add_: the tensor [2] needs a gradient");
  expect_error([&] { weight.select(0, 0).zero_(); }, "under NoGrad");
  expect_error([&] { x.copy_(weight); }, "would lose it");
  expect_error([&] { x.mul_(ones({3})); }, "the source [3] does not broadcast to the tensor [2]");
  expect_error([&] { x.expand({3, 2}).add_(1); }, "expanded along dimension 0");
  expect_error([&] { arange(2).add_(x); }, "the operand is float32");
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 1));
  EXPECT_THAT(weight.to_vector<float>(), ElementsAre(1, 1));
  const NoGrad no_grad;
  EXPECT_THAT(weight.add_(x).to_vector<float>(), ElementsAre(2, 2));
}

TEST(StateDicts, KeepTheOrderOfInsertion) {
  StateDict state{{"c", full({}, 1)}, {"a", full({}, 2)}, {"b", full({}, 3)}};
  state.set("a", full({}, 4));
  EXPECT_TRUE(state.erase("c"));
  EXPECT_FALSE(state.erase("c"));
  EXPECT_THAT(std::vector(state.begin(), state.end()), ElementsAre(testing::Key("a"), testing::Key("b")));
  EXPECT_EQ(state.at("a").item(), 4);
  EXPECT_EQ(state.at("b").item(), 3);
  expect_error([&] { state.at("c"); }, R"(is named "c"; they are "a", "b")");
}

}  // namespace
}  // namespace wick::test
