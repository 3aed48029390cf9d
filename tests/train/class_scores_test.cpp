// Scores by class, mistakes and intervals. The expected values are those of scikit-learn 1.10 and SciPy 1.18.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/dist/ranks.h"
#include "tests/support/suite.h"
#include "wick/nn/lambda.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/unary.h"
#include "wick/tensor/creation.h"
#include "wick/train/metrics.h"

namespace wick::test {
namespace {

using training::Evaluation;
using training::Mistake;

constexpr int64_t none = Mistake::none;

Tensor plain_scores() { return pattern({40, 5}, 1); }
Tensor noisy_scores() { return plain_scores() + pattern({40, 5}, 2) / 2; }

Evaluation evaluated(const Tensor& scores, const Tensor& labels, const dist::World& world, Device device,
                     int64_t most_mistakes) {
  nn::Identity model;
  const data::Loader batches(data::TensorDataset({scores, labels}),
                             {.batch_size = 6, .shard = world.shard(), .device = device});
  return training::evaluate(model, batches, world, {.most_mistakes = most_mistakes});
}

void expect_near(const std::vector<double>& actual, const std::vector<double>& expected) {
  EXPECT_THAT(actual, testing::Pointwise(testing::NanSensitiveDoubleNear(1e-9), expected));
}

void expect_mistake(const Mistake& actual, const Mistake& expected) {
  EXPECT_EQ(std::tuple(actual.index, actual.label, actual.prediction),
            std::tuple(expected.index, expected.label, expected.prediction));
  EXPECT_NEAR(actual.probability, expected.probability, 1e-6);
}

/// Class 3 is never predicted, and class 4 has no sample. The scores are exact in any type.
void check_one_label(const dist::World& world, Device device, DType dtype) {
  const Tensor scores = plain_scores().to(dtype);
  scores.select(1, 3).fill_(-9);
  const Evaluation result = evaluated(scores, noisy_scores().slice(1, 0, 4).argmax(1), world, device, 4);
  expect_near({result.accuracy, result.balanced_accuracy, result.mean_average_precision},
              {0.425, 0.42410714285714285, NAN});
  expect_near(result.precision, {0.5, 1, 0.8, NAN, 0});
  expect_near(result.recall, {0.75, 0.375, 0.5714285714, 0, NAN});
  EXPECT_THAT(result.support, testing::ElementsAre(8, 8, 14, 10, 0));
  ASSERT_EQ(result.mistakes.size(), 4);
  expect_mistake(result.mistakes[0], {28, 3, 4, 0.7968095222});
  expect_mistake(result.mistakes[1], {21, 3, 4, 0.7666139483});
  expect_mistake(result.mistakes[2], {24, 3, 0, 0.7279040902});
  expect_mistake(result.mistakes[3], {4, 3, 2, 0.6721989725});
}

/// Many scores are equal, some probabilities are just 0.5, and class 4 has no sample.
void check_several_labels(const dist::World& world, Device device, DType dtype) {
  const Tensor scores = round(plain_scores()).to(dtype);
  scores.select(1, 4).sub_(1.5);
  const Tensor targets = (noisy_scores() > 0.25).to(DType::float32);
  targets.select(1, 4).zero_();
  const Evaluation result = evaluated(scores, targets, world, device, 100);
  EXPECT_TRUE(result.is_multilabel && !result.confusion.defined());
  EXPECT_EQ(result.samples, 40);
  EXPECT_NEAR(result.loss, 0.4075851381559295, tolerance(dtype));
  expect_near({result.accuracy, result.mean_average_precision}, {0.425, 0.8504513992685349});
  expect_near(result.average_precision, {0.9018115942, 0.779040404, 0.8571428571, 0.8638107417, NAN});
  expect_near(result.precision, {0.875, 0.7272727273, 1, 0.9166666667, 0});
  expect_near(result.recall, {0.9333333333, 0.8888888889, 0.5, 0.6470588235, NAN});
  EXPECT_THAT(result.support, testing::ElementsAre(15, 9, 20, 17, 0));
  ASSERT_EQ(result.mistakes.size(), 23);
  expect_mistake(result.mistakes[0], {12, none, 1, 0.7310585786});
  expect_mistake(result.mistakes[1], {14, none, 0, 0.7310585786});
  expect_mistake(result.mistakes[6], {28, none, 4, 0.6224593312});
  expect_mistake(result.mistakes[22], {31, 3, none, 0.5});
}

WICK_TARGET_SUITE(ClassScores);

TEST_P(ClassScores, AreScikitLearns) {
  check_one_label(dist::World(), target().device, target().dtype);
  check_several_labels(dist::World(), target().device, target().dtype);
}

#if WICK_HAS_GLOO
TEST(ClassScoresOnRanks, AreThoseOfTheWholeSet) {
  on_ranks(3, [](dist::World& world) {
    check_one_label(world, world.device(), DType::float32);
    check_several_labels(world, world.device(), DType::float32);
    // The last rank has no sample.
    const Evaluation few =
        evaluated(tensor({1.0, -2.0}).reshape({2, 1}), ones({2, 1}), world, world.device(), 5);
    EXPECT_EQ(few.accuracy, 0.5);
    ASSERT_EQ(few.mistakes.size(), 1);
    expect_mistake(few.mistakes[0], {1, 0, none, 0.8807970780});
  });
}
#endif

TEST(ClassScoresOfManyClasses, NeedNoConfusionMatrix) {
  const Tensor scores = zeros({4, 3000});
  for (int64_t row = 0; const int64_t best : {7, 7, 2999, 7}) scores[row++][best].fill_(1);
  const Evaluation result = evaluated(scores, tensor({7, 2999, 2999, -100}), dist::World(), Device::cpu(), 5);
  expect_near({result.balanced_accuracy, result.precision[7], result.recall[7], result.precision[2999],
               result.recall[2999], result.recall[0]},
              {0.75, 0.5, 1, 1, 0.5, NAN});
  EXPECT_EQ(result.mistakes.size(), 1);
}

TEST(AccuracyInterval, IsWilsons) {
  const auto interval = [](double accuracy, int64_t samples) {
    const auto [low, high] = Evaluation{.accuracy = accuracy, .samples = samples}.accuracy_interval();
    return std::vector{low, high};
  };
  expect_near(interval(0.95, 40), {0.8349612263085903, 0.9861793326138516});
  expect_near(interval(1, 40), {0.9123783988027133, 1});
  expect_near(interval(0, 7), {0, 0.35433043506668743});
  expect_near(interval(0.97, 10000), {0.9664718461488766, 0.9731671953826875});
}

}  // namespace
}  // namespace wick::test
