// How the random transforms' parameters are distributed, and what they take from the random sequence.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "tests/data/transforms/images.h"
#include "tests/support/expect.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace data;

constexpr int draws = 10000;

struct RandomParams : testing::Test {
  RandomParams() { manual_seed(0); }
};

/// Within four standard deviations.
void expect_share(int count, double share) {
  EXPECT_NEAR(count, draws * share, 4 * std::sqrt(draws * share * (1 - share)));
}

template <class Key>
void expect_even(const std::map<Key, int>& counts, size_t kinds) {
  EXPECT_EQ(counts.size(), kinds);
  for (const auto& [key, count] : counts) expect_share(count, 1.0 / static_cast<double>(kinds));
}

TEST_F(RandomParams, EveryPlaceOfACropIsAsLikely) {
  std::map<std::pair<int64_t, int64_t>, int> counts;
  for (int i = 0; i < draws; ++i) {
    const Box box = choose_box(step::RandomCrop{32, {.padding = 4}}, {32, 30});
    ++counts[{box.top, box.left}];
  }
  expect_even(counts, size_t{9} * 7);
  EXPECT_EQ(counts.begin()->first, (std::pair<int64_t, int64_t>(-4, -4)));
  EXPECT_EQ(counts.rbegin()->first, (std::pair<int64_t, int64_t>(4, 2)));
}

TEST_F(RandomParams, FlipsHaveTheirProbability) {
  for (const double p : {0.0, 0.1, 0.5, 1.0}) {
    int flips = 0;
    for (int i = 0; i < draws; ++i) flips += choose_flip(step::RandomHorizontalFlip{p}) ? 1 : 0;
    expect_share(flips, p);
  }
}

TEST_F(RandomParams, ResizedCropsAreDistributedAsTorchvisions) {
  const Tensor expected = fixture("transforms/boxes").at("counts");
  std::array<std::map<int64_t, int64_t>, 4> counts;
  for (int i = 0; i < draws; ++i) {
    const Box box = choose_box(step::RandomResizedCrop{8, {}}, {30, 70});
    ASSERT_TRUE(box.lies_within({30, 70}));
    const std::array values{box.top, box.left, box.size.height, box.size.width};
    for (size_t part = 0; part < values.size(); ++part) ++counts[part][values[part]];
  }
  // Kolmogorov and Smirnov's bound for two samples, at a level of 0.001.
  const double bound = 1.95 * std::sqrt(2.0 * draws);
  for (int64_t part = 0; part < 4; ++part) {
    int64_t value = 0;
    int64_t lead = 0;
    for (const int64_t count : expected.select(0, part).to_vector<int64_t>()) {
      lead += count - counts[part][value++];
      EXPECT_LT(std::abs(lead), bound) << "part " << part << " below " << value;
    }
  }
}

TEST_F(RandomParams, AResizedCropThatCannotFitFallsBackToTheMiddle) {
  const step::RandomResizedCrop crop{8, {.scale = {4, 5}, .ratio = {0.8, 1.25}}};
  const Tensor boxes = fixture("transforms/fallbacks").at("boxes");
  for (int64_t i = 0; i < boxes.size(0); ++i) {
    const auto row = boxes.select(0, i).to_vector<int64_t>();
    EXPECT_TRUE(choose_box(crop, {row[0], row[1]}) == Box({row[2], row[3], {row[4], row[5]}})) << "row " << i;
  }
  EXPECT_EQ(RandomResizedCrop(2, {.ratio = {5, 6}})(noise({1, 9, 1})).shape(), Shape({1, 2, 2}));
}

TEST_F(RandomParams, RandomResizedCropResizesItsBox) {
  const Tensor image = noise({3, 30, 70});
  const RandomResizedCropOptions options{.interpolation = InterpolationMode::bicubic};
  const auto [top, left, size] = choose_box(step::RandomResizedCrop{8, options}, {30, 70});
  manual_seed(0);
  expect_same(RandomResizedCrop({8, 9}, options)(image),
              Resize({8, 9}, {InterpolationMode::bicubic})(
                  image.slice(1, top, top + size.height).slice(2, left, left + size.width).contiguous()));
}

TEST_F(RandomParams, JitterHasEveryOrderAndEvenAmounts) {
  const step::ColorJitter jitter{{.brightness = 0.4, .contrast = 2, .saturation = 0.1, .hue = 0.25}};
  const std::array<double, 4> lowest{0.6, 0, 0.9, -0.25};
  const std::array<double, 4> widths{0.8, 3, 0.2, 0.5};
  std::map<std::vector<ColorProperty>, int> orders;
  std::map<std::array<double, 4>, int> thirds;
  for (int i = 0; i < draws; ++i) {
    std::vector<ColorProperty> order;
    std::array<double, 4> cell{};
    for (const auto [quality, amount] : choose_adjustments(jitter)) {
      const auto q = static_cast<size_t>(order.emplace_back(quality));
      cell[q] = std::floor((amount - lowest[q]) / widths[q] * 3);
    }
    ++orders[order];
    ++thirds[cell];
  }
  expect_even(orders, 24);
  expect_even(thirds, 81);
}

TEST_F(RandomParams, ColorJitterMakesItsAdjustmentsInTurn) {
  const ColorJitterOptions options{.brightness = 0.4, .saturation = 0.4, .hue = 0.1};
  const Tensor image = noise({3, 6, 7});
  const std::vector<Adjustment> adjustments = choose_adjustments({options});
  EXPECT_EQ(adjustments.size(), 3);
  Tensor expected = with_dense_rows(image);
  for (const Adjustment& adjustment : adjustments) expected = adjust(expected, adjustment);
  manual_seed(0);
  expect_same(ColorJitter(options)(image), expected);
  expect_same(ColorJitter(ColorJitterOptions{})(image), image);
}

TEST_F(RandomParams, EachRandomStepTakesOneKeyAndOthersNone) {
  const Compose transform(
      {RandomCrop(6), Pad(1), RandomHorizontalFlip(0), Resize(9), RandomResizedCrop(4),
       RandomCrop(8, {.padding = 1, .pad_if_needed = true, .padding_mode = PaddingMode::edge}), CenterCrop(3),
       ColorJitter({.hue = 0.1}), Grayscale(), ToTensor()});
  const Tensor image = noise({3, 6, 6});
  const auto under = [&](uint64_t stream) {
    const OwnSequence sequence({7, stream, 100});
    const Tensor result = transform(image);
    EXPECT_EQ(next_host_key().draw, 105);
    return result.to_vector<float>();
  };
  EXPECT_EQ(under(1), under(1));
  EXPECT_NE(under(1), under(2));
  EXPECT_EQ(next_host_key().draw, 0);
}

}  // namespace
}  // namespace wick::test
