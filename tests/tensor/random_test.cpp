#include "wick/tensor/cpu/random.h"

#include <gmock/gmock.h>
#include <wick/wick.h>

#include <algorithm>
#include <cmath>

#include "tests/support/suite.h"
#include "wick/tensor/generator.h"

namespace wick::test {
namespace {

std::vector<uint32_t> listed(RandomWords words) { return {words.w0, words.w1, words.w2, words.w3}; }

// The known-answer vectors of Random123, by D. E. Shaw Research.
TEST(Philox, GivesThePublishedAnswers) {
  using testing::ElementsAre;
  EXPECT_THAT(listed(philox({0, 0, 0, 0}, 0, 0)),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(listed(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0)),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Philox, GivesTheSameWordsInVectors) {
  // The positions cross into their upper word, and each part of the key has one.
  const RandomKey key{0x0123456789abcdef, 0xfedcba98, 0xabcd89674523};
  const uint64_t first = (uint64_t{5} << 32U) - 21;
  for (const int64_t count : {int64_t{1}, int64_t{37}, cpu::positions_in_a_block}) {
    cpu::WordBlock words{};
    cpu::draw_words(key, first, count, words);
    for (int64_t i = 0; i < count; ++i)
      ASSERT_EQ(std::vector(&words[4 * i], &words[4 * i] + 4), listed(random_words(key, first + i))) << i;
  }
}

// The CPU has series of its own for the logarithm, the sine and the cosine.
TEST(RandomNormal, IsTheCLibrarysToTheLastPlaces) {
  constexpr int64_t count = 200'001;
  manual_seed(6);
  const RandomKey key = *elements<RandomKey>(next_random_key(Device::cpu()));
  manual_seed(6);
  const std::vector<double> values = randn({count}, {.dtype = DType::float64}).to_vector<double>();
  for (int64_t i = 0; i < count; ++i) {
    std::array<double, 2> pair{};
    Distribution{Distribution::Kind::normal}.sample_pair(key, i / 2, pair[0], pair[1]);
    ASSERT_NEAR(values[i], pair[i % 2], 1e-15 * std::abs(pair[i % 2])) << i;
  }
}

/// Kolmogorov and Smirnov's statistic, times the root of the count. Chance exceeds 1.95 once in 1,000 times.
double distance_from(const Tensor& samples, const std::function<double(double)>& cdf) {
  std::vector<double> values = samples.to_vector<double>();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double largest = 0;
  double seen = 0;
  for (const double value : values) largest = std::max(largest, std::abs(cdf(value) - ++seen / count));
  return largest * std::sqrt(count);
}

WICK_TARGET_SUITE(Random);

TEST_P(Random, FollowsItsDistribution) {
  manual_seed(1);
  const Tensor x = empty({10001}, target().options());
  EXPECT_LT(distance_from(x.uniform_(-1, 3), [](double v) { return (v + 1) / 4; }), 1.95);
  EXPECT_GE(x.min().item(), -1);
  EXPECT_LT(x.max().item(), 3);
  EXPECT_LT(
      distance_from(x.normal_(1, 2), [](double v) { return std::erfc((1 - v) / 2 / std::sqrt(2)) / 2; }),
      1.95);
}

TEST_P(Random, DependsOnNeitherDeviceNorThreadsNorLayout) {
  const Shape shape{3, 7, 19, 11};
  manual_seed(2);
  const Tensor expected = randn(shape, {.dtype = DType::float64});
  for (const int count : {1, 3}) {
    const Threads threads(count);
    manual_seed(2);
    expect_close(empty(shape, target().options()).contiguous(MemoryFormat::channels_last).normal_(),
                 expected);
  }
}

TEST_P(Random, IntegersDoNotDependOnTheDevice) {
  for (const auto& [dtype, high] :
       {std::pair(DType::int64, int64_t{1} << 60), {DType::uint8, 256}, {DType::boolean, 2}}) {
    manual_seed(2);
    const Tensor expected = randint(0, high, {37}, {.dtype = dtype});
    manual_seed(2);
    expect_same(randint(0, high, {37}, {.dtype = dtype, .device = target().device}), expected);
  }
}

TEST_P(Random, ResumesFromASavedState) {
  manual_seed(3);
  const Tensor first = rand({9}, target().options());
  const Tensor state = get_rng_state();
  const Tensor second = rand({9}, target().options());
  set_rng_state(state);
  expect_same(rand({9}, target().options()), second);
  EXPECT_FALSE(equal(first, second));
}

TEST(RandomSeeds, GiveDifferentSequences) {
  const auto draw = [](uint64_t seed, uint32_t stream) {
    manual_seed(seed, stream);
    return rand({8});
  };
  EXPECT_TRUE(equal(draw(5, 0), draw(5, 0)));
  EXPECT_FALSE(equal(draw(5, 0), draw(5, 1)));
  EXPECT_FALSE(equal(draw(5, 0), draw(5 + (uint64_t{1} << 32U), 0)));
}

TEST(RandomIntegers, CoverTheirRangeEvenly) {
  manual_seed(4);
  const Tensor values = randint(-2, 3, {10000});
  // 2,000 of each is expected, with a deviation of 40.
  for (int value = -2; value < 3; ++value) EXPECT_NEAR((values == value).sum().item(), 2000, 160);
  EXPECT_EQ(values.min().item(), -2);
  EXPECT_EQ(values.max().item(), 2);
  const std::vector<int64_t> order = randperm(50).to_vector<int64_t>();
  EXPECT_THAT(order, testing::UnorderedElementsAreArray(arange(50).to_vector<int64_t>()));
  EXPECT_FALSE(std::ranges::is_sorted(order));
}

TEST(RandomErrors, NameTheCause) {
  expect_error([] { rand({1}, {.dtype = DType::int64}); }, "rand: the result [1] is int64");
  expect_error([] { randint(3, 3, {1}); }, "[3, 3)");
  expect_error([] { randint(0, 300, {1}, {.dtype = DType::uint8}); }, "uint8 cannot hold it");
  expect_error([] { zeros({1}).uniform_(1, 0); }, "bounds in order");
  expect_error([] { zeros({1}).normal_(0, -1); }, "deviation -1");
  expect_error([] { set_rng_state(zeros({3})); }, "get_rng_state gives int64 [3]");
}

}  // namespace
}  // namespace wick::test
