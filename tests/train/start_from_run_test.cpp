// A run's folder or checkpoint as the weights that another run starts from.
#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/train/format1.h"
#include "wick/data/image_dataset.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/weights_file.h"
#include "wick/ops/loss.h"
#include "wick/optim/sgd.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/random.h"
#include "wick/train/preprocessing.h"
#include "wick/train/run.h"

namespace wick::test {
namespace {

using Names = std::vector<std::string>;

struct StartFromRun : testing::Test {
  /// Leaves a run of one step in `out`.
  StartFromRun() {
    training::Flags flags{{.epochs = 1, .batch_size = 2}};
    flags.out = out;
    const data::Compose prepare({data::Resize(40), data::CenterCrop(32), data::ToTensor(),
                                 data::Normalize({0.1, 0.2, 0.3}, {1, 2, 3})});
    const data::ImageDataset images(randint(0, 255, {2, 3, 8, 8}, {DType::uint8}), tensor({0, 1}), prepare);
    optim::SGD sgd(trained.parameters(), {.lr = 0.1});
    training::Run run(flags, trained, sgd, data::Loader(images, flags.loader_options()));
    while (run.next_epoch()) {
      for (const data::Batch& batch : run.batches())
        run.record_step(cross_entropy(trained(batch[0]), batch[1]));
    }
    run.finish();
  }

  TempDir dir;
  std::filesystem::path out = dir / "run";
  nn::models::ResNet trained = nn::models::resnet18(2);
};

TEST_F(StartFromRun, ItsFolderOrCheckpointGivesWeightsClassesAndPreprocessing) {
  auto model = nn::models::resnet18(2);
  const auto expect_loaded = [&](const std::string& key) {
    expect_same(model.state_dict().at(key), trained.state_dict().at(key));
    model.state_dict().at(key).detach().zero_();
  };
  for (const std::filesystem::path& source : {out, out / "checkpoint.safetensors"}) {
    training::Flags flags;
    flags.init = source;
    flags.steps = 0;
    flags.place(model);
    expect_loaded("conv1.weight");
    expect_loaded("fc.weight");
    EXPECT_EQ(model.class_names(), Names({"0", "1"}));
    const nn::models::Preprocessing view{
        .crop_size = 32, .resize_size = 40, .mean = {0.1, 0.2, 0.3}, .std = {1, 2, 3}};
    EXPECT_EQ(training::starting_preprocessing(flags, "resnet18", ""), view);
    EXPECT_EQ(nn::models::pretrained_config("resnet18", source).preprocessing, view);

    EXPECT_TRUE(model.load_pretrained(source));
    expect_loaded("conv1.weight");
    expect_loaded("fc.weight");
    model.set_class_names({"ant", "bee"});
    EXPECT_FALSE(model.load_pretrained(source));
    expect_loaded("conv1.weight");
    expect_same(model.state_dict().at("fc.weight"), zeros({2, 512}));
  }
}

TEST(WeightsOfAFolder, AreTheBestOrElseTheNewest) {
  const TempDir dir;
  const auto chosen = [&] { return nn::weights_file("test", dir.path()).filename(); };
  expect_error(chosen, "nor a run's checkpoint");
  save(StateDict(), dir / "model.safetensors");
  EXPECT_EQ(chosen(), "model.safetensors");
  std::filesystem::copy(format1("run/checkpoint.safetensors"), dir.path());
  EXPECT_EQ(chosen(), "checkpoint.safetensors");
  save(StateDict(), dir / "best.safetensors");
  EXPECT_EQ(chosen(), "best.safetensors");
  write_file(dir / "config.json", "{}");
  EXPECT_EQ(chosen(), "model.safetensors");
}

}  // namespace
}  // namespace wick::test
