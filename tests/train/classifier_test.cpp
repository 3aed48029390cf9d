#include "wick/train/classifier.h"

#include <gmock/gmock.h>

#include "tests/data/images/samples.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/short_run.h"
#include "wick/data/image_folder.h"
#include "wick/nn/activation.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/dropout.h"
#include "wick/nn/flatten.h"
#include "wick/nn/lambda.h"
#include "wick/nn/linear.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/normalization.h"
#include "wick/nn/sequential.h"
#include "wick/ops/binary.h"
#include "wick/ops/loss.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/io/file.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using training::Classifier;

/// Two grey images of 1 x 2, in two classes.
data::ImageDataset two_pixels(const data::Transform& transform = data::ToTensor()) {
  return {zeros({2, 1, 1, 2}, {DType::uint8}), tensor({0, 1}), transform};
}

/// Its scores are its inputs.
nn::Sequential mirror() {
  nn::Sequential net(nn::Flatten(), nn::Dropout(0.5), nn::Linear(2, 2, {.bias = false}));
  net.state_dict().at("2.weight").copy_(eye(2));
  return net;
}

struct Classify : testing::Test {
  TempDir dir;
  std::filesystem::path out = dir / "out";
  nn::Sequential net = mirror();
  Tensor black_and_white = tensor({0, 255}, {DType::uint8}).reshape({1, 1, 2});
  /// The softmax of 0 and 1.
  Tensor odds = tensor({0.2689414213699951, 0.7310585786300049}, {DType::float64});
};

TEST_F(Classify, RebuildsANamedModelWithItsHead) {
  nn::models::ResNet resnet = nn::models::resnet18([](int64_t features) {
    return nn::Sequential(nn::Linear(features, 4, {.bias = false}), nn::ReLU(), nn::Dropout(0.5),
                          nn::Named("last", nn::Linear(4, 3)), nn::Softmax(1));
  });
  set_odds(resnet, "fc.last", {0.1, 0.6, 0.3});
  save_run(out, resnet, {zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1})}, {.model_name = "resnet18"});

  const Tensor random_state = get_rng_state();
  const Classifier classifier(out);
  expect_same(get_rng_state(), random_state);
  EXPECT_THAT(classifier.classes(), testing::ElementsAre("0", "1"));
  // The third output has no class, and softmax is not taken twice.
  expect_close(classifier.probabilities(zeros({3, 50, 20}, {DType::uint8})), tensor({0.1, 0.6}));
}

TEST_F(Classify, RebuildsAHeadFromItsOpsWhateverItsClasses) {
  struct OwnHead : nn::Layer {
    explicit OwnHead(int64_t features)
        : body(add("body", nn::Sequential(nn::BatchNorm1d(features, {.eps = 0.5}), nn::Linear(features, 4),
                                          nn::GELU()))) {}
    Tensor forward(const Tensor& x) override {
      return softmax(last(leaky_relu(body(flatten(x, 1)), 0.3)), -1);
    }
    nn::Sequential& body;
    nn::Linear& last = add("last", nn::Linear(4, 2));
  };
  auto resnet = nn::models::resnet18([](int64_t features) { return OwnHead(features); });
  save_run(out, resnet, {zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1}), data::ToTensor()},
           {.model_name = "resnet18"});
  const Tensor image = randint(0, 256, {1, 3, 8, 8}).to(DType::uint8);
  resnet.eval();
  expect_close(Classifier(out).probabilities(image), resnet(image / 255));
}

TEST_F(Classify, RebuildsEachAuxiliaryHeadForItsOwnFeatures) {
  const auto head = [](int64_t features) {
    return nn::Sequential(nn::LayerNorm(features, {.eps = 0.5}), nn::Linear(features, 2));
  };
  const auto inception = nn::models::create("inception_v3", head, {.image_size = 75});
  save_run(out, *inception, {zeros({2, 3, 75, 75}, {DType::uint8}), tensor({0, 1}), data::ToTensor()},
           {.model_name = "inception_v3"});
  const Classifier classifier(out);
  EXPECT_EQ(classifier.model().state_dict().at("AuxLogits.fc.1.weight").shape(), Shape({2, 768}));
  EXPECT_EQ(classifier.model().get_submodule<nn::LayerNorm>("fc.0").eps(), 0.5);
}

TEST_F(Classify, TakesARunFromBeforeModelsHadSettings) {
  struct Part {
    StateDict state_dict() const { return state; }
    void load_state_dict(const StateDict& /*stored*/) {}
    StateDict state;
  };
  const auto squeezenet =
      nn::models::create("squeezenet1_1", [](int64_t features) { return nn::Linear(features, 2); });
  set_odds(*squeezenet, "classifier.1", {0.1, 0.9});
  save_run(out, *squeezenet, {zeros({2, 3, 32, 32}, {DType::uint8}), tensor({0, 1})},
           {.model_name = "squeezenet1_1"});
  const std::filesystem::path path = out / "checkpoint.safetensors";
  Part run{load(path, {"run"})};
  ASSERT_TRUE(run.state.erase("model_settings"));
  training::save_checkpoint({{"model", *squeezenet}, {"run", run}}, path);
  expect_close(Classifier(out).probabilities(zeros({3, 32, 32}, {DType::uint8})), tensor({0.1, 0.9}));
}

TEST_F(Classify, RefusesAHeadThatIsNoChainOfKnownOps) {
  auto resnet = nn::models::resnet18([](int64_t features) {
    return nn::Sequential(nn::Linear(features, 2), nn::Lambda([](const Tensor& x) { return x * relu(x); }));
  });
  save_run(out, resnet, {zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1})}, {.model_name = "resnet18"});
  expect_error([&] { Classifier{out}; }, "its step \"mul\" cannot be rebuilt");
}

TEST_F(Classify, ARunTakesAHeadThatNeedsMoreThanTheFeatures) {
  auto resnet = nn::models::resnet18([](int64_t features) { return nn::Linear(features + 3, 2); });
  save_run(out, resnet, {zeros({2, 3, 8, 8}, {DType::uint8}), tensor({0, 1})}, {.model_name = "resnet18"});
  expect_error([&] { Classifier{out}; }, "cannot be rebuilt");
}

TEST_F(Classify, KnowsProbabilitiesByTheLastOpAndNotByTheLastModule) {
  struct Gated : nn::Layer {
    nn::Flatten& flat = add("flat", nn::Flatten());
    Tensor scale = add_parameter("scale", ones({1}));
    nn::Softmax& unused = add("unused", nn::Softmax(1));
    bool ends_in_softmax = false;
    Tensor forward(const Tensor& x) override {
      return ends_in_softmax ? clamp(softmax(flat(x) * scale, 1), 1e-7, 1) : flat(x) * scale;
    }
  } gated;
  save_run(out, gated, two_pixels());
  expect_close(Classifier(out, gated).probabilities(black_and_white), odds);
  gated.ends_in_softmax = true;
  expect_close(Classifier(out, gated).probabilities(black_and_white), odds);
}

TEST_F(Classify, TakesWhatFollowsASoftmaxForLogits) {
  nn::Sequential hidden(nn::Flatten(), nn::Softmax(1), nn::Linear(2, 2, {.bias = false}));
  hidden.state_dict().at("2.weight").copy_(eye(2));
  save_run(out, hidden, two_pixels());
  expect_close(Classifier(out, hidden).probabilities(black_and_white), softmax(odds, 0));

  nn::Sequential logged(mirror(), nn::Softmax(1), nn::Lambda([](const Tensor& x) { return log(x); }));
  save_run(dir / "logged", logged, two_pixels());
  expect_close(Classifier(dir / "logged", logged).probabilities(black_and_white), odds);
}

/// One step at a rate of 0, on a set of the program's own whose targets are rows of 0 and 1.
void run_one_step(const std::filesystem::path& out, nn::Layer& net, const training::RunOptions& options,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& criterion) {
  training::Flags flags;
  flags.out = out;
  flags.overwrite = true;
  optim::SGD sgd(net.parameters(), {.lr = 0});
  training::Run run(flags, net, sgd, data::Loader(data::TensorDataset({zeros({1, 2}), ones({1, 2})})),
                    options);
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches()) run.record_step(criterion(net(x), y));
  }
  run.finish();
}

TEST_F(Classify, ARunKnowsItsTaskFromItsLoss) {
  const training::RunOptions options{.preprocessing = data::ToTensor()};
  // The sigmoids of 0 and 1.
  const Tensor chances = tensor({0.5, 0.7310585786300049});
  run_one_step(out, net, options,
               [](const Tensor& x, const Tensor& y) { return binary_cross_entropy_with_logits(x, y); });
  expect_close(Classifier(out, net).probabilities(black_and_white), chances);
  run_one_step(out, net, options, [](const Tensor& x, const Tensor& y) { return cross_entropy(x, y); });
  expect_close(Classifier(out, net).probabilities(black_and_white), odds);
  run_one_step(out, net, options, [](const Tensor& x, const Tensor& y) { return mse_loss(x, y); });
  expect_error([&] { Classifier(out, net); }, "name the task");
  expect_close(Classifier(out, net, {.task = training::Task::multilabel}).probabilities(black_and_white),
               chances);
}

TEST_F(Classify, ARunCanBeToldItsClassesAndItsTask) {
  run_one_step(
      out, net,
      {.preprocessing = data::ToTensor(), .classes = {"cat", "dog"}, .task = training::Task::multiclass},
      [](const Tensor& x, const Tensor& y) { return mse_loss(x, y); });
  const Classifier classifier(out, net);
  EXPECT_THAT(classifier.classes(), testing::ElementsAre("cat", "dog"));
  expect_close(classifier.probabilities(black_and_white), odds);
}

TEST_F(Classify, ARunKeepsTheNamesThatItsModelWasGiven) {
  net.set_class_names({"cat", "dog"});
  run_one_step(out, net, {.preprocessing = data::ToTensor()},
               [](const Tensor& x, const Tensor& y) { return cross_entropy(x, y); });
  EXPECT_THAT(Classifier(out, net).classes(), testing::ElementsAre("cat", "dog"));
}

TEST_F(Classify, OneLogitTellsTwoClassesApart) {
  nn::Sequential single(nn::Flatten(), nn::Linear(2, 1, {.bias = false}));
  single.state_dict().at("1.weight").fill_(1);
  save_run(out, single, two_pixels(), {.task = training::Task::multilabel});
  expect_close(Classifier(out, single).probabilities(black_and_white), odds);
}

TEST_F(Classify, TakesAModelOfTheProgramsOwn) {
  save_run(out, net, two_pixels(data::Compose({data::RandomHorizontalFlip(0.99), data::ToTensor()})));
  expect_error([&] { Classifier{out}; }, "its model is the program's own");
  nn::Sequential other = mirror();
  other.state_dict().at("2.weight").zero_();
  const Classifier classifier(out / "checkpoint.safetensors", other);
  expect_close(classifier.probabilities(black_and_white), odds);
  expect_close(classifier.probabilities(black_and_white.expand({4, 1, 1, 2})), odds.expand({4, 2}));
  // In colour, and taller.
  expect_close(classifier.probabilities(black_and_white.expand({3, 5, 2})), odds);
  expect_error([&] { classifier.probabilities(zeros({2})); }, "must be [C, H, W]");

  nn::Linear unlike(2, 2);
  expect_error([&] { Classifier(out, unlike); }, "does not fit");
}

TEST_F(Classify, KeepsFloat64OnTheCpuAndRunsOnAGpu) {
  net.to(DType::float64);
  save_run(out, net, two_pixels());
  nn::Sequential other = mirror();
  const Tensor exact = Classifier(out, other).probabilities(black_and_white);
  EXPECT_EQ(exact.dtype(), DType::float64);
  expect_close(exact, odds);
  if (is_available(Device::cuda()))
    expect_close(Classifier(out, other, {.device = Device::cuda()}).probabilities(black_and_white), odds);
}

TEST_F(Classify, NeedsToBeGivenALambda) {
  const data::Compose prepare({data::Lambda([](const Tensor& x) { return x; }), data::ToTensor()});
  save_run(out, net, two_pixels(prepare));
  expect_error([&] { Classifier(out, net); }, "it has a Lambda");
  expect_close(Classifier(out, net, {.preprocessing = prepare}).probabilities(black_and_white), odds);
}

TEST_F(Classify, TurnsAPhotoOnlyIfTrainingDid) {
  write_file(dir / "set/a/0.pgm", plain_image(0));
  write_file(dir / "set/a/1.pgm", plain_image(0, 4, 4));
  nn::Sequential pixels(nn::Flatten(), nn::Linear(12, 2));
  const data::Compose prepare({data::Resize({2, 2}), data::ToTensor()});
  for (const bool turns : {false, true}) {
    const std::filesystem::path run = out / std::to_string(turns);
    save_run(run, pixels,
             data::ImageFolder(dir / "set", {.transform = prepare, .apply_exif_orientation = turns}));
    const Classifier classifier(run, pixels);
    for (const std::string& name : cases_under("images/turned")) {
      write_file(dir / "photo", recorded_file(name));
      expect_same(classifier.probabilities(dir / "photo"),
                  classifier.probabilities(fixture(name).at(turns ? "upright" : "rgb")));
    }
  }
}

TEST_F(Classify, RefusesAFileThatItsOwnDataSetMayHaveReadOtherwise) {
  nn::Sequential pixels(nn::Flatten(), nn::Linear(12, 2));
  optim::SGD sgd(pixels.parameters());
  training::Flags flags;
  flags.out = out;
  flags.overwrite = true;
  training::RunOptions options{.preprocessing = data::Compose({data::Resize({2, 2}), data::ToTensor()})};
  const data::Loader own(data::TensorDataset({zeros({2, 12})}));
  training::Run(flags, pixels, sgd, own, options).finish();
  const Classifier unknowing(out, pixels);
  write_file(dir / "photo", plain_image(9));
  EXPECT_NO_THROW(unknowing.probabilities(dir / "photo"));

  const data::ReadImageOptions reading{false, true, 4095};
  options.read_options = reading;
  training::Run(flags, pixels, sgd, own, options).finish();
  const Classifier told(out, pixels);
  for (const std::string& bytes : files_that_options_change()) {
    write_file(dir / "photo", bytes);
    expect_error([&] { unknowing.probabilities(dir / "photo"); }, "RunOptions::read_options");
    expect_same(told.probabilities(dir / "photo"),
                told.probabilities(data::read_image(dir / "photo", reading)));
  }
}

TEST_F(Classify, TakesOutputsForLogitsIfTheLossDid) {
  struct Gated : nn::Layer {
    nn::Sequential& body = add("body", mirror());
    nn::Sigmoid& gate = add("gate", nn::Sigmoid());
    Tensor forward(const Tensor& x) override { return body(x) * gate(full({}, 100.0)); }
  } gated;
  optim::SGD sgd(gated.parameters());
  training::Flags flags;
  flags.out = out;
  training::Run run(flags, gated, sgd, data::Loader(two_pixels()));
  while (run.next_epoch()) {
    for (auto [x, y] : run.batches())
      run.record_step(binary_cross_entropy_with_logits(gated(x), ones({1, 2})));
  }
  run.finish();
  // The sigmoids of 0 and 1.
  expect_close(Classifier(out, gated).probabilities(black_and_white), tensor({0.5, 0.7310585786300049}));
}

TEST_F(Classify, HasTheLastWeightsOfALoopThatWasLeft) {
  training::Flags flags{{.epochs = 5}};
  flags.out = out;
  optim::SGD sgd(net.parameters(), {.lr = 1});
  for (const int64_t epoch : {1, 2}) {
    flags.resume = epoch == 2;
    training::Run run(flags, net, sgd, data::Loader(two_pixels()));
    ASSERT_TRUE(run.next_epoch());
    EXPECT_EQ(run.epoch(), epoch);
    for ([[maybe_unused]] const data::Batch& batch : run.batches()) run.record_step(ones({}));
    net.state_dict().at("2.weight").fill_(epoch);
    run.finish();
    nn::Sequential other = mirror();
    EXPECT_EQ(Classifier(out, other).model().state_dict().at("2.weight").max().item(), epoch);
  }
}

TEST_F(Classify, SaysWhatItWasGivenInPlaceOfARun) {
  save_run(out, net, two_pixels(), {.model_name = "resnet18"});
  expect_error([&] { Classifier{out}; }, "not that of one of nn::models");
  expect_error([&] { Classifier{dir.path()}; }, "holds runs; give one, such as " + out.string());
  save(net.state_dict(), dir / "plain.safetensors");
  expect_error([&] { Classifier{dir / "plain.safetensors"}; }, "do not say what model and preprocessing");
  expect_error([&] { Classifier{out / "metrics.jsonl"}; }, "metrics.jsonl: it is");
  expect_error([&] { Classifier{out / "absent"}; }, "No such file");
  training::save_checkpoint({{"model", net}}, dir / "bare");
  expect_error([&] { Classifier(dir / "bare", net); }, "not the checkpoint of a Run");
}

}  // namespace
}  // namespace wick::test
