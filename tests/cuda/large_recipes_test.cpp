// The recipes with large models on the emulated GPU. Three steps are a plain one, a recording and a replay.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"

namespace wick::test {
namespace {

struct RecipesOnGpu : RecipeTest {
  RecipesOnGpu() : RecipeTest({}) {
    write_small_cifar(dir / "cifar");
    write_photos(dir / "photos", {"cat", "dog"}, 4, 128, 128);
  }

  /// Every call is checked, and the real cuDNN plans every convolution, but nothing is computed.
  void expect_planned_steps(Words flags) {
    const Variable plan_only("CUDA_EMULATOR_PLAN_ONLY", "1");
    flags.insert(flags.end(), {"--steps", "3", "--no-eval", "--device", "cuda"});
    EXPECT_EQ(train("out", flags).size(), 3);
    EXPECT_EQ(last.errors, "");
  }

  Variable few_threads{"CUDA_EMULATOR_MULTIPROCESSORS", "1"};
};

TEST_F(RecipesOnGpu, CifarFollowsTheCpu) {
  // In batches this small, float32 runs part within a step at any rate that changes the weights much.
  command = {SMALL_CIFAR, "--data",  "cifar", "--batch-size", "3",   "--lr",
             "1e-9",      "--steps", "3",     "--precision",  "fp32"};
  const Records expected = train("cpu", {"--device", "cpu"});
  const Records records = train("cuda", {"--device", "cuda"});
  EXPECT_EQ(last.errors, "");
  ASSERT_EQ(records.size(), 3 + 1);
  for (size_t i = 0; i < records.size(); ++i)
    EXPECT_NEAR(loss_of(records[i]), loss_of(expected.at(i)), 5e-4) << i;
}

TEST_F(RecipesOnGpu, FinetunePlansItsStepsInParts) {
  command = {SMALL_FINETUNE, "--data", "cifar", "--pretrained", "none"};
  expect_planned_steps({"--batch-size", "2", "--accumulate", "2", "--precision", "bf16"});
}

TEST_F(RecipesOnGpu, PbtPlansTheStepsOfATrial) {
  command = {SMALL_PBT, "--data", "cifar", "--trials", "1"};
  expect_planned_steps({"--batch-size", "2"});
}

TEST_F(RecipesOnGpu, PetsPlansItsSteps) {
  command = {SMALL_PETS, "--data", "photos"};
  expect_planned_steps({"--batch-size", "2"});
}

}  // namespace
}  // namespace wick::test
