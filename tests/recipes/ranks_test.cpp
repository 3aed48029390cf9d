// The recipes on two ranks: who shares a batch, and that they resume.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "wick/nn/models/create.h"

namespace wick::test {
namespace {

struct RecipesOnTwoRanks : RecipeTest {
  RecipesOnTwoRanks() : RecipeTest({}) {}

  void choose(const char* program) {
    command = {program, "--nproc", "2", "--threads", "1", "--device", "cpu", "--dump-batches", "batches"};
  }

  int64_t samples_of_rank_one() const {
    return load(dir / "batches/step1-rank1.safetensors").at("1").numel();
  }
};

TEST_F(RecipesOnTwoRanks, CifarSharesItsBatch) {
  choose(SMALL_CIFAR);
  write_small_cifar(dir / "data");
  const Words flags = {"--batch-size", "4", "--lr", "0.001", "--steps", "3"};
  EXPECT_EQ(train("out", flags).back().at("samples"), small_cifar_batch);
  EXPECT_EQ(samples_of_rank_one(), 2);
  expect_exact_resume("out", flags, 1);
}

TEST_F(RecipesOnTwoRanks, FinetuneSharesItsBatch) {
  choose(SMALL_FINETUNE);
  write_photos(dir / "data/train", {"ant", "bee"}, 2, 40, 40);
  write_photos(dir / "data/test", {"bee"}, 1, 40, 40);
  const Words flags = {"--batch-size", "4",    "--accumulate", "2", "--image-size", "40",
                       "--pretrained", "none", "--steps",      "1"};
  EXPECT_EQ(train("out", flags).back().at("samples"), 1);
  EXPECT_EQ(samples_of_rank_one(), 2);
}

TEST_F(RecipesOnTwoRanks, EveryRankTakesTheSettingsOfTheWeightsThatRankZeroReads) {
  choose(SMALL_FINETUNE);
  write_photos(dir / "data", {"ant", "bee"}, 2, 40, 40);
  const auto start = nn::models::create("squeezenet1_1", 1);
  start->set_transform_input(true);
  start->save_pretrained(dir / "start.safetensors");
  const auto first_loss = [&](const char* out, Words flags) {
    flags.insert(flags.end(), {"--model", "squeezenet1_1", "--pretrained", "start.safetensors",
                               "--image-size", "40", "--batch-size", "4", "--steps", "1"});
    return loss_of(train(out, flags).at(0));
  };
  // The flag reaches every rank by itself.
  const double told = first_loss("told", {"--transform-input", "on"});
  EXPECT_EQ(first_loss("read", {}), told);
  EXPECT_NE(first_loss("other", {"--transform-input", "off"}), told);
}

TEST_F(RecipesOnTwoRanks, PbtsSmokeTestIsOneStepOfOneTrial) {
  command = {SMALL_PBT, "--smoke-test", "--batch-size", "2", "--device", "cpu", "--dump-batches", "batches"};
  write_small_cifar(dir / "data");
  EXPECT_EQ(train("out", {}).size(), 1);
  EXPECT_EQ(samples_of_rank_one(), 2);
}

TEST_F(RecipesOnTwoRanks, SpeedrunSharesItsBatchAndFreezesABiasOnTheWay) {
  choose(SMALL_SPEEDRUN);
  write_small_cifar(dir / "data");
  const Words flags = {"--batch-size", "10", "--epochs", "5"};
  EXPECT_EQ(train("out", flags).back().at("samples"), small_cifar_batch);
  EXPECT_EQ(samples_of_rank_one(), 5);
  expect_exact_resume("out", flags, 4);
}

TEST_F(RecipesOnTwoRanks, PetsHalvesItsRateUnlessMended) {
  choose(SMALL_PETS);
  write_photos(dir / "data", {"cat", "dog"}, 1, 128, 128);
  train("quirky", {"--batch-size", "1", "--steps", "1", "--lr", "0.5", "--keep-quirks"});
  EXPECT_EQ(samples_of_rank_one(), 1);
  train("mended", {"--batch-size", "1", "--steps", "1", "--lr", "0.25"});
  const auto head = [&](const char* out) { return state(out).at("classifier.1.weight").to_vector<float>(); };
  EXPECT_THAT(head("quirky"), testing::Pointwise(testing::FloatNear(1e-6), head("mended")));
  // Two runs that had not moved at all would agree too.
  train("start", {"--batch-size", "1", "--steps", "0"});
  EXPECT_THAT(head("start"), testing::Not(testing::Pointwise(testing::FloatNear(1e-4), head("mended"))));
}

}  // namespace
}  // namespace wick::test
