// What a run records of an evaluation: its scores, and pictures of its mistakes.
#include <gmock/gmock.h>

#include "tests/recipes/small_sets.h"
#include "tests/support/suite.h"
#include "wick/data/image_dataset.h"
#include "wick/data/open_images.h"
#include "wick/data/read_image.h"
#include "wick/data/subset.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/conv.h"
#include "wick/nn/flatten.h"
#include "wick/nn/lambda.h"
#include "wick/nn/linear.h"
#include "wick/nn/pool.h"
#include "wick/nn/sequential.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/report/thumbnails.h"
#include "wick/train/run.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// The score of class 0 is the mean of the red channel, and that of class 1 the mean of the blue one.
nn::Sequential red_or_blue() {
  nn::Sequential net(nn::Conv2d(3, 2, 1, {.bias = false}), nn::BatchNorm2d(2), nn::AdaptiveAvgPool2d(1),
                     nn::Flatten());
  net.state_dict().at("0.weight").copy_(tensor({1.0, 0, 0, 0, 0, 1}).reshape({2, 3, 1, 1}));
  return net;
}

/// Three grey images with a red left half, of which the last is labelled blue.
data::ImageDataset red_on_the_left(const data::Transform& transform) {
  const Tensor images = full({3, 3, 8, 16}, 100, {DType::uint8});
  images.select(1, 0).slice(2, 0, 8).fill_(220);
  return {images, tensor({0, 0, 1}), transform};
}

training::Flags flags_for(const TempDir& dir) {
  training::Flags flags;
  flags.out = dir.path();
  return flags;
}

WICK_TARGET_SUITE(Thumbnails);

TEST_P(Thumbnails, ShowTheImageInItsOwnColoursAndLightUpTheCause) {
  nn::Sequential net = red_or_blue();
  net.to(target().device);
  net.to(target().dtype);
  net.requires_grad_(false);
  const data::Subset scored(
      red_on_the_left(data::Compose({data::ToTensor(), data::Normalize({0.5, 0.2, 0.6}, {0.1, 0.2, 0.3})})),
      {2, 0});
  const training::Evaluation evaluation =
      training::evaluate(net, data::Loader(scored, {.device = target().device, .dtype = target().dtype}));
  const auto thumbnails = training::report::draw_thumbnails(net, scored, evaluation);
  ASSERT_EQ(thumbnails.size(), 1);
  EXPECT_EQ(thumbnails[0].name, "image 2");

  const TempDir dir;
  write_file(dir / "image", thumbnails[0].image);
  write_file(dir / "map", thumbnails[0].map);
  const Tensor image = data::read_image(dir / "image").to(DType::float32);
  const Tensor map = data::read_image(dir / "map").to(DType::float32);
  ASSERT_EQ(image.shape(), Shape({3, 112, 224}));
  const auto near = testing::FloatNear(3);
  EXPECT_THAT(image.slice(2, 0, 64).mean({1, 2}).to_vector<float>(),
              testing::Pointwise(near, {220, 100, 100}));
  EXPECT_THAT(image.slice(2, 160).mean({1, 2}).to_vector<float>(), testing::Pointwise(near, {100, 100, 100}));
  EXPECT_GT(map.slice(2, 0, 64).mean().item(), map.slice(2, 160).mean().item() + 100);
}

TEST(RecordMistakes, FillsTheReportAndChangesNothing) {
  const TempDir dir;
  nn::Sequential net = red_or_blue();
  net[2].eval();
  optim::SGD sgd(net.parameters(), {.lr = 0});
  const data::ImageDataset images =
      red_on_the_left(data::Compose({data::RandomHorizontalFlip(), data::ToTensor()}));
  const data::Loader batches(images, {.batch_size = 3});
  training::Run run(flags_for(dir), net, sgd, batches, {.classes = {"red", "blue"}});
  const training::Evaluation evaluation = training::evaluate(net, batches);
  run.record_test(evaluation);
  EXPECT_EQ(training::read_history(dir.path()).tests.at(0).balanced_accuracy, 0.5);

  const Tensor weight = net.parameters().front();
  weight.set_grad(ones_like(weight));
  StateDict before;
  for (const auto& [name, tensor] : net.state_dict()) before.set(name, tensor.clone());
  const Tensor random = get_rng_state();
  run.record_mistakes(net, images, evaluation);
  for (const auto& [name, tensor] : net.state_dict()) expect_same(tensor, before.at(name));
  expect_same(get_rng_state(), random);
  expect_same(weight.grad(), ones_like(weight));
  EXPECT_FALSE(net.parameters().back().grad().defined() || net[0].has_forward_hooks());
  EXPECT_TRUE(net[1].is_training() && !net[2].is_training());
  expect_error([&] { run.record_mistakes(net, data::Subset(images, {0}), evaluation); }, "out of range");

  run.finish();
  EXPECT_THAT(read_file(dir / "report.html"),
              AllOf(HasSubstr(">red</b>"), HasSubstr(">labelled blue<"), HasSubstr("Where the model looked"),
                    HasSubstr("66.67%<small>95% CI 20.8–93.9%")));
}

TEST(Evaluate, MatchesSeveralLabelsToTheModelsClassesByName) {
  const TempDir dir;
  write_photos(dir.path(), {"set"}, 3, 4, 4);
  write_file(dir / "set/labels.csv", "file,labels\n0.pgm,sea|sky\n1.pgm,sky\n2.pgm,sky\n");
  const data::Loader batches(data::open_images(dir / "set").train.value());
  nn::Lambda net([](const Tensor&) { return tensor({1.0, -1, -1}).reshape({1, 3}); });
  net.set_class_names({"sky", "sun", "sea"});
  const training::Evaluation result = training::evaluate(net, batches);
  EXPECT_THAT(result.support, testing::ElementsAre(3, 0, 1));
  EXPECT_EQ(result.accuracy, 2.0 / 3);
  net.set_class_names({"sky", "sun", "moon"});
  expect_error([&] { training::evaluate(net, batches); }, "the class \"sea\"");
}

TEST(RecordTest, TakesSeveralLabelsFromARunThatLearnsThem) {
  nn::Linear net(2, 2);
  net.weight().detach().copy_(eye(2));
  net.bias().detach().zero_();
  optim::SGD sgd(net.parameters(), {.lr = 0});
  const data::TensorDataset set(
      {tensor({1.0, 1, 2, -1}).reshape({2, 2}), tensor({1.0, 1, 0, 0}).reshape({2, 2})});
  const data::Loader batches(set);
  const training::Evaluation evaluation = training::evaluate(net, batches);

  const TempDir dir;
  testing::internal::CaptureStdout();
  training::Run run(flags_for(dir), net, sgd, batches, {.task = training::Task::multilabel});
  run.record_test(evaluation);
  // Its samples are no images, so there is nothing to draw.
  run.record_mistakes(net, set, evaluation);
  run.finish();
  EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("accuracy 50.00%  mAP 75.00%  on 2 samples"));
  EXPECT_THAT(read_file(dir / "metrics.jsonl"),
              HasSubstr(R"("samples": 2, "mean_average_precision": 0.75})"));
  EXPECT_THAT(read_file(dir / "report.html"),
              AllOf(HasSubstr("Precision and recall"), testing::Not(HasSubstr("<figure"))));

  const TempDir other;
  training::Run one_label(flags_for(other), net, sgd, batches, {.task = training::Task::multiclass});
  expect_error([&] { one_label.record_test(evaluation); }, "give it class numbers");
}

}  // namespace
}  // namespace wick::test
