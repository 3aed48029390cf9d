#include "wick/train/metrics.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/expect.h"
#include "wick/nn/dropout.h"
#include "wick/nn/sequential.h"
#include "wick/ops/loss.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

using testing::ElementsAre;

TEST(Evaluate, CountsEverySampleOnceInEvalModeAndRestoresTheModes) {
  // The softmax of these rows is (1/4, 3/4), (4/5, 1/5) and (1/8, 7/8).
  const Tensor logits = tensor({0.0, std::log(3), std::log(4), 0.0, 0.0, std::log(7)}).reshape({3, 2});
  const data::Loader batches(data::TensorDataset({logits, tensor({1, 0, 0})}),
                             {.batch_size = 2, .drop_last = true});
  nn::Sequential model(nn::Dropout(0.9), nn::Dropout(0.9));
  model.get_submodule("0").eval();
  const training::Evaluation result = training::evaluate(model, batches);
  EXPECT_NEAR(result.loss, -std::log(0.75 * 0.8 * 0.125) / 3, 1e-6);
  EXPECT_EQ(result.accuracy, 2.0 / 3);
  EXPECT_EQ(result.samples, 3);
  EXPECT_TRUE(model.is_training() && !model.get_submodule("0").is_training() &&
              model.get_submodule("1").is_training());

  const auto refused = [&](const Tensor& x, const Tensor& y, const data::LoaderOptions& options,
                           const char* text) {
    expect_error([&] { training::evaluate(model, data::Loader(data::TensorDataset({x, y}), options)); },
                 text);
  };
  refused(logits, zeros({3}), {}, "must be int64 [N]");
  refused(logits, logits, {}, "each must be 0 or 1");
  refused(logits, zeros({3, 4}), {}, "must be [1, 4], as the labels are");
  refused(zeros({0, 2}), arange(0), {}, "no samples");
  refused(logits, arange(3), {.shard = {1, 2}}, "give both the same world");
}

TEST(Metrics, GivesTopKAndTheConfusionMatrix) {
  const auto minus_score = [](const Tensor& scores, const Tensor& labels) {
    return nll_loss(scores, labels);
  };
  training::Metrics metrics(dist::World(), {.top_k = 2, .loss = minus_score});
  metrics.update(tensor({3.0, 2, 1, 3, 2, 1, 3, 2, 1}).reshape({3, 3}), tensor({0, 1, 2}));
  metrics.update(tensor({0.0, 1, 6}).reshape({1, 3}), tensor({2}));
  const training::Evaluation result = metrics.compute();
  EXPECT_EQ(result.loss, -(3 + 2 + 1 + 6) / 4.0);
  EXPECT_EQ(result.accuracy, 0.5);
  EXPECT_EQ(result.top_k_accuracy, 0.75);
  EXPECT_THAT(result.confusion.to_vector<int64_t>(), ElementsAre(1, 0, 0, 1, 0, 0, 1, 0, 1));

  expect_error([&] { metrics.update(zeros({1, 4}), tensor({0})); }, "must be [1, 3]");
  expect_error([&] { metrics.update(zeros({1, 3}), tensor({7})); }, "7");
}

}  // namespace
}  // namespace wick::test
