// A run's best weights, and files of weights that serve alone.
#include <gmock/gmock.h>

#include <limits>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/short_run.h"
#include "wick/data/transforms.h"
#include "wick/nn/flatten.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/tensor/io/file.h"
#include "wick/tensor/random.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;

struct Best : testing::Test {
  static nn::Sequential make_net() { return nn::Sequential(nn::Flatten(), nn::Linear(2, 2)); }
  static double epoch_in(const nn::Module& net) { return net.state_dict().at("1.bias").max().item(); }

  /// An epoch is one step, and leaves its number in the bias. Returns the step of the best weights.
  int64_t train(const std::vector<double>& scores, bool finishes = true) {
    nn::Sequential net = make_net();
    optim::SGD sgd(net.parameters(), {.lr = 1});
    flags.out = dir / "run";
    flags.epochs = std::ssize(scores);
    const data::ImageDataset images(zeros({2, 1, 1, 2}, {DType::uint8}), tensor({0, 1}));
    training::Run run(flags, net, sgd, data::Loader(images, {.batch_size = 2}));
    while (run.next_epoch()) {
      for ([[maybe_unused]] const data::Batch& batch : run.batches()) run.record_step(ones({}));
      net.state_dict().at("1.bias").fill_(run.epoch());
      run.keep_best(scores[run.epoch() - 1]);
      if (!finishes) return 0;
    }
    const int64_t step = loads_best ? run.load_best() : 0;
    EXPECT_EQ(epoch_in(net), step > 0 ? step : flags.epochs);
    run.finish();
    return step;
  }

  double served(const std::string& name = "") const {
    nn::Sequential net = make_net();
    return epoch_in(training::Classifier(dir / "run" / name, net).model());
  }

  TempDir dir;
  training::Flags flags;
  bool loads_best = true;
};

TEST_F(Best, TheFolderServesTheHighestScoreAndTheCheckpointKeepsTheLast) {
  EXPECT_EQ(train({0.1, 0.7, 0.7, std::numeric_limits<double>::quiet_NaN(), 0.6}), 3);
  EXPECT_EQ(served(), 3);
  EXPECT_EQ(served("best.safetensors"), 3);
  EXPECT_EQ(served("model.safetensors"), 3);
  EXPECT_EQ(served("checkpoint.safetensors"), 5);
}

TEST_F(Best, AResumedRunHasToBeatItsEarlierScores) {
  train({0.9, 0.2});
  flags.resume = true;
  EXPECT_EQ(train({0, 0, 0.8}), 1);
  EXPECT_EQ(train({0, 0, 0, 0.95}), 4);
}

TEST_F(Best, ANewRunNeitherServesNorLosesThoseOfTheRunThatItReplaces) {
  train({0.1, 0.9});
  flags.overwrite = true;
  train({0.2}, /*finishes=*/false);
  EXPECT_EQ(served(), 1);
  EXPECT_EQ(served("model.safetensors"), 2);
  train({0.3}, /*finishes=*/false);
  EXPECT_EQ(served("model.safetensors"), 2);
  EXPECT_EQ(train({std::numeric_limits<double>::quiet_NaN()}), 0);
  EXPECT_FALSE(fs::exists(dir / "run/best.safetensors"));
}

TEST_F(Best, WhatAReplacedRunLeavesDoesNotDependOnItsReport) {
  loads_best = false;
  train({0.1, 0.9, 0.3});
  EXPECT_EQ(served("model.safetensors"), 3);
  fs::rename(dir / "run/report.html", dir / "report.html");
  flags.overwrite = true;
  train({0.2}, /*finishes=*/false);
  EXPECT_EQ(served("model.safetensors"), 2);
  fs::rename(dir / "report.html", dir / "run/report.html");
  train({0.3}, /*finishes=*/false);
  EXPECT_EQ(served("model.safetensors"), 2);
}

TEST_F(Best, DamagedOnesDoNotKeepARunFromBeingReplaced) {
  train({0.1, 0.9});
  fs::resize_file(dir / "run/best.safetensors", 20);
  flags.overwrite = true;
  train({0.2}, /*finishes=*/false);
  EXPECT_EQ(served("model.safetensors"), 2);
}

TEST_F(Best, ResumingWithoutACheckpointDoesNotReplaceThem) {
  train({0.5}, /*finishes=*/false);
  flags.resume = true;
  expect_error([&] { train({0.1}); }, "but no checkpoint");
}

TEST_F(Best, WeightsServeAloneAsTheCheckpointDoes) {
  const auto net = nn::models::create("mobilenet_v3_small", 2, {.image_size = 32});
  const data::Compose view({data::Resize({32, 32}), data::ToTensor(), data::Normalize({0.4}, {0.2})});
  const data::ImageDataset images(zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1}), view);
  net->state_dict().at("classifier.3.bias").copy_(tensor({0.0F, 2.0F}));
  save_run(
      dir / "run", *net, images,
      {.model_name = "mobilenet_v3_small", .classes = {"caf\xe9", "b"}, .task = training::Task::multilabel});
  fs::rename(dir / "run/model.safetensors", dir / "alone");

  const training::Classifier alone(dir / "alone");
  const training::Classifier whole(dir / "run");
  EXPECT_THAT(alone.classes(), testing::ElementsAre("caf\xe9", "b"));
  EXPECT_EQ(alone.task(), training::Task::multilabel);
  const Tensor photo = (rand({3, 20, 11}) * 255).to(DType::uint8);
  EXPECT_EQ(alone.preprocessing()(photo).to_vector<float>(), whole.preprocessing()(photo).to_vector<float>());
  EXPECT_EQ(alone.probabilities(photo).to_vector<float>(), whole.probabilities(photo).to_vector<float>());
  EXPECT_NEAR(alone.probabilities(photo).select(0, 1).item(), 0.8808, 1e-3);

  save(load(dir / "alone"), dir / "damaged", {.metadata = {{"wick_run", "{}"}}});
  expect_error([&] { training::Classifier{dir / "damaged"}; }, "wick_run is damaged");
}

}  // namespace
}  // namespace wick::test
