// Scoring labels for each pixel, against a count of one pixel at a time.
#include <algorithm>
#include <cmath>

#include "tests/dist/ranks.h"
#include "tests/support/suite.h"
#include "wick/nn/lambda.h"
#include "wick/train/metrics.h"

namespace wick::test {
namespace {

constexpr int64_t images = 5;
constexpr int64_t classes = 4;
constexpr int64_t pixels = int64_t{3} * 7;
constexpr int64_t ignored = 255;

/// The last class is never the label, nor the best. Image 2 is ignored whole.
struct Pixels {
  Pixels() {
    const std::vector<double> noise = pattern({images * pixels}, 1).to_vector<double>();
    for (int64_t i = 0; i < images * pixels; ++i) {
      const auto drawn = static_cast<int64_t>(noise[i] + 2);
      labels.push_back(drawn == classes - 1 || i / pixels == 2 ? ignored : drawn);
      const int64_t best = i % 5 < 2 ? drawn % (classes - 1) : i % (classes - 1);
      for (int64_t c = 0; c < classes; ++c)
        scores.push_back(c == classes - 1 ? -1 : c == best ? 2 : static_cast<double>((i + c) % 3) / 2);
    }
  }

  training::Evaluation evaluated(const dist::World& world, Device device, DType dtype,
                                 int64_t batch_size) const {
    const Tensor x = tensor(scores, {dtype}).reshape({images, 3, 7, classes}).permute({0, 3, 1, 2});
    const Tensor y = tensor(labels, {DType::uint8}).reshape({images, 3, 7});
    nn::Identity model;
    const data::Loader batches(data::TensorDataset({x, y}),
                               {.batch_size = batch_size, .shard = world.shard(), .device = device});
    return training::evaluate(model, batches, world, {.top_k = 2, .ignore_index = ignored});
  }

  void expect_as_counted(const training::Evaluation& result, double tolerance) const {
    std::vector<double> both(classes);
    std::vector<double> either(classes);
    double count = 0;
    double loss = 0;
    double in_top_2 = 0;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] == ignored) continue;
      const double* row = &scores[i * classes];
      const int64_t best = std::max_element(row, row + classes) - row;
      double exponentials = 0;
      for (int64_t c = 0; c < classes; ++c) {
        both[c] += best == c && labels[i] == c ? 1 : 0;
        either[c] += best == c || labels[i] == c ? 1 : 0;
        exponentials += std::exp(row[c]);
      }
      ++count;
      loss += std::log(exponentials) - row[labels[i]];
      in_top_2 += std::count_if(row, row + classes, [&](double s) { return s > row[labels[i]]; }) < 2 ? 1 : 0;
    }
    EXPECT_EQ(result.samples, count);
    EXPECT_NEAR(result.loss, loss / count, tolerance);
    EXPECT_EQ(result.accuracy, (both[0] + both[1] + both[2]) / count);
    EXPECT_EQ(result.top_k_accuracy, in_top_2 / count);
    ASSERT_EQ(result.iou.size(), classes);
    for (int64_t c = 0; c < classes - 1; ++c) EXPECT_EQ(result.iou[c], both[c] / either[c]);
    EXPECT_TRUE(std::isnan(result.iou.back()));
    EXPECT_DOUBLE_EQ(result.mean_iou, (both[0] / either[0] + both[1] / either[1] + both[2] / either[2]) / 3);
  }

  /// With the classes of a pixel together.
  std::vector<double> scores;
  std::vector<int64_t> labels;
};

WICK_TARGET_SUITE(PixelMetrics);

TEST_P(PixelMetrics, LeaveOutIgnoredPixelsAndAbsentClasses) {
  const Pixels set;
  for (const int64_t batch_size : {1, 3}) {
    set.expect_as_counted(set.evaluated(dist::World(), target().device, target().dtype, batch_size),
                          tolerance(target().dtype));
  }
}

#if WICK_HAS_GLOO
TEST(PixelMetricsOnRanks, AreThoseOfTheWholeSet) {
  on_ranks(3, [](dist::World& world) {
    const Pixels set;
    set.expect_as_counted(set.evaluated(world, world.device(), DType::float64, 2), tolerance(DType::float64));
  });
}
#endif

TEST(IgnoredLabels, CountNowhereForWholeImagesToo) {
  training::Metrics metrics(dist::World(), {.ignore_index = 7});
  metrics.update(tensor({0.0, std::log(3), 5.0, 0.0}).reshape({2, 2}), tensor({1, 7}));
  metrics.update(zeros({1, 2}), tensor({7}));
  metrics.update(tensor({0.0, std::log(3)}).reshape({1, 2}), tensor({0}));
  const training::Evaluation result = metrics.compute();
  EXPECT_EQ(result.samples, 2);
  EXPECT_NEAR(result.loss, -std::log(0.75 * 0.25) / 2, 1e-6);
  EXPECT_EQ(result.iou, (std::vector{0.0, 0.5}));
}

TEST(PixelMetricsErrors, SayWhatWasWanted) {
  const auto scored = [](const Shape& scores, const Tensor& labels) {
    training::Metrics metrics(dist::World(),
                              {.loss = [](const Tensor&, const Tensor&) { return zeros({}); }});
    metrics.update(zeros(scores), labels);
    metrics.compute();
  };
  expect_error([&] { scored({1, 2, 3, 3}, full({1, 3, 4}, 0)); }, "must be [1, classes, 3, 4]");
  expect_error([&] { scored({1, 2, 3, 3}, zeros({1, 3, 3})); }, "or int64 or uint8 [N, H, W]");
  expect_error([&] { scored({1, 2, 3, 3}, full({1, 3, 3}, 255)); },
               "9 pixels have other labels than the classes 0 to 1");
  expect_error([&] { scored({1, 2, 3, 3}, full({1, 3, 3}, -100)); }, "every label is the ignore_index");
  expect_error([&] { scored({1, 2049, 1, 1}, full({1, 1, 1}, 0)); }, "at most 2048");
}

}  // namespace
}  // namespace wick::test
