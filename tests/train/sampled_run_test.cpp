// A run whose loader has a sampler and mixes its batches.
#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/toy.h"
#include "wick/data/mixup.h"

namespace wick::test {
namespace {

struct SampledRun : testing::Test {
  SampledRun() { testing::internal::CaptureStdout(); }
  ~SampledRun() override {
    const std::string text = testing::internal::GetCapturedStdout();
    if (HasFailure()) std::fputs(text.c_str(), stdout);
  }

  /// An epoch takes 21 samples of a set of 6.
  static data::Loader loader(const training::Flags& flags) {
    data::LoaderOptions options = flags.loader_options();
    options.shuffle = false;
    options.sampler = data::WeightedRandomSampler(arange(6), 21);
    options.batch_transform = [](const data::Batch& batch) {
      const data::MixOptions mix{.num_classes = 3};
      return rand({}).item() < 0.5 ? data::MixUp(mix)(batch) : data::CutMix(mix)(batch);
    };
    const data::Compose augment({data::TrivialAugmentWide(), data::ToTensor(), data::RandomErasing()});
    return data::Loader(toy_images(6, augment), options);
  }

  /// Returns the steps so far. The loss is written by hand, so only the labels can tell the task.
  static int64_t train(const training::Flags& flags) {
    nn::Sequential net = Toy::make_net(flags);
    optim::SGD sgd(net.parameters(), {.lr = flags.lr, .momentum = 0.9});
    training::Run run(flags, net, sgd, loader(flags));
    while (run.next_epoch()) {
      for (auto [x, y] : run.batches()) {
        const Tensor loss = -(log_softmax(net(x), 1) * y).mean();
        sgd.zero_grad();
        loss.backward();
        sgd.step();
        run.record_step(loss);
      }
    }
    run.finish();
    return run.step();
  }

  TempDir dir;
  training::Flags flags = toy_flags(dir / "run");
};

TEST_F(SampledRun, HasTheSamplersEpochsAndResumesExactly) {
  EXPECT_EQ(train(toy_flags(dir / "unbroken")), 9);
  flags.resume = true;
  for (flags.steps = 1; flags.steps <= 9; ++*flags.steps) {
    flags.workers = *flags.steps % 3;
    train(flags);
  }
  EXPECT_TRUE(read_file(flags.out / "model.safetensors") == read_file(dir / "unbroken/model.safetensors"));
}

TEST_F(SampledRun, PredictsOneClassWithoutTheAugmentation) {
  train(flags);
  nn::Sequential net = Toy::make_net(flags);
  const training::Classifier classifier(flags.out, net);
  const Tensor image = toy_images(1, data::Transform()).get(0)[0];
  expect_close(classifier.probabilities(image), softmax(net(data::ToTensor()(image).unsqueeze(0)), 1)[0]);
}

TEST_F(SampledRun, ForeseesALastBatchOfOne) {
  nn::Sequential net(nn::Flatten(), nn::BatchNorm1d(36));
  optim::SGD sgd(net.parameters(), {.lr = 1});
  flags.batch_size = 4;
  expect_error([&] { training::Run(flags, net, sgd, loader(flags)); }, "21 samples in batches of 4");
}

}  // namespace
}  // namespace wick::test
