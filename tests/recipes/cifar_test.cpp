// wick-cifar from the outside, on a CIFAR-10 of ten images.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct WickCifar : RecipeTest {
  WickCifar() : RecipeTest({SMALL_CIFAR, "--batch-size", "4", "--device", "cpu"}) {
    write_small_cifar(dir / "data");
  }
};

std::vector<int> evaluated_steps(const Records& records) {
  std::vector<int> steps;
  for (const nlohmann::json& record : records) {
    if (record.at("split") == "test") steps.push_back(record.at("step"));
  }
  return steps;
}

TEST_F(WickCifar, TrainsOnItsScheduleAndResumesExactly) {
  const Words flags = {"--epochs", "4", "--lr", "0.001", "--keep-quirks"};
  const Records records = train("out", flags);
  EXPECT_THAT(last.out, HasSubstr("quirk: green"));
  // The two images that are left over in each epoch are dropped.
  ASSERT_EQ(records.size(), 8 + 2);
  EXPECT_THAT(evaluated_steps(records), ElementsAre(6, 8));
  for (const auto& [line, lr] : {std::pair{1, 0.001}, {2, 0.0009}, {5, 0.00081}, {7, 0.000729}})
    EXPECT_NEAR(records[line].at("lr").get<double>(), lr, 1e-9);
  EXPECT_LT(loss_of(records[8]), loss_of(records[0]) / 2);
  EXPECT_EQ(count_parameters(state("out")), 11'181'642);
  expect_exact_resume("out", flags, 3);
}

TEST_F(WickCifar, ScoresAThirdEpochOnceAndAlsoALoadedModel) {
  const Records records = train("out", {"--lr", "0.001"});
  EXPECT_THAT(last.out, Not(HasSubstr("quirk")));
  EXPECT_THAT(evaluated_steps(records), ElementsAre(6));
  const Records loaded = train("loaded", {"--init", "out/model.safetensors", "--steps", "0"});
  EXPECT_EQ(loaded.at(0).at("loss"), records.back().at("loss"));
}

TEST_F(WickCifar, PadsWithBlackOrGreyOrNotAtAll) {
  const auto count_red = [&](const char* flag, int value) {
    train("out", {"--steps", "1", "--no-eval", "--overwrite", "--dump-batches", "batches", flag});
    const std::vector<float> red =
        load(dir / "batches/step1-rank0.safetensors").at("0").select(1, 0).to_vector<float>();
    return std::ranges::count_if(red,
                                 [&](float x) { return std::lround((x * 0.229 + 0.485) * 255) == value; });
  };
  // Noise alone gives a value to one pixel in 64 at most.
  constexpr int by_chance = 4 * 32 * 32 / 64 * 3 / 2;
  EXPECT_GT(count_red("--keep-quirks", 0), by_chance);
  EXPECT_GT(count_red("--no-shuffle", 128), by_chance);
  EXPECT_LT(count_red("--no-augment", 128), by_chance);
}

TEST_F(WickCifar, RefusesBadInputBeforeTheFirstStep) {
  expect_refusal({"--model", "vgg17"}, {"did you mean vgg11?"});
  expect_refusal({"--batch-size", "11"}, {"larger than the data set"});
  expect_refusal({"--data", "absent"}, {"found nothing in absent"});
  write_file(dir / "data/test_batch.bin", "cut");
  expect_refusal({}, {"test_batch.bin", "fetch it again"});
}

}  // namespace
}  // namespace wick::test
