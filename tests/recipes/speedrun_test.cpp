// wick-speedrun from the outside, on a CIFAR-10 of ten images.
#include <map>
#include <set>

#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"

namespace wick::test {
namespace {

using testing::Each;
using testing::HasSubstr;

struct WickSpeedrun : RecipeTest {
  WickSpeedrun() : RecipeTest({SMALL_SPEEDRUN, "--batch-size", "10", "--device", "cpu"}) {
    write_small_cifar(dir / "data");
  }

  /// A row for each sample of the step: its image and its view.
  Tensor choices(int step) const {
    return load(dir / "batches" / ("step" + std::to_string(step) + "-rank0.safetensors")).at("0");
  }
  std::vector<float> values(const char* out, const char* key) const {
    return state(out).at(key).to_vector<float>();
  }
};

TEST_F(WickSpeedrun, TrainsOnItsScheduleAndResumesExactly) {
  command = {SMALL_SPEEDRUN, "--batch-size", "4", "--device", "cpu"};
  const Words flags = {"--epochs", "4"};
  const Records records = train("out", flags);
  EXPECT_THAT(last.out, HasSubstr("took "));
  // The two images that are left over in each epoch are dropped.
  ASSERT_EQ(records.size(), 8 + 1);
  for (int step = 0; step < 8; ++step)
    EXPECT_NEAR(records[step].at("lr").get<double>(), 0.24 * (1 - step / 8.0), 1e-9);
  EXPECT_LT(loss_of(records[7]), loss_of(records[0]));
  EXPECT_EQ(records[8].at("accuracy"), 1);
  EXPECT_EQ(count_parameters(state("out")), 1'972'792);
  // This stops within an epoch, and before the whitening's bias is frozen.
  expect_exact_resume("out", flags, 3);
}

TEST_F(WickSpeedrun, FreezesTheWhiteningsBiasAfterThreeEpochs) {
  const auto go_on_to = [&](const char* steps) {
    train("out", {"--resume", "--no-eval", "--steps", steps});
    return std::pair{values("out", "whiten.bias"), values("out", "groups.0.2.bias")};
  };
  const auto second = go_on_to("2");
  const auto third = go_on_to("3");
  const auto fourth = go_on_to("4");
  EXPECT_NE(third.first, second.first);
  EXPECT_EQ(fourth.first, third.first);
  EXPECT_NE(fourth.second, third.second);
  EXPECT_THAT(values("out", "groups.0.2.weight"), Each(1));
}

TEST_F(WickSpeedrun, StretchesItsSpentScheduleOverMoreEpochs) {
  train("out", {"--epochs", "2", "--no-eval"});
  const std::vector<float> head = values("out", "head.weight");
  EXPECT_NEAR(train("out", {"--resume", "--epochs", "3"}).back().at("lr").get<double>(), 0.24 / 3, 1e-9);
  EXPECT_NE(values("out", "head.weight"), head);
}

TEST_F(WickSpeedrun, MirrorsEachImageInEveryOtherEpochAndShiftsItAnew) {
  train("out", {"--steps", "3", "--no-eval", "--dump-batches", "batches"});
  std::map<int64_t, std::vector<int64_t>> views_of;
  for (int step = 1; step <= 3; ++step) {
    for (const Tensor& row : choices(step).unbind())
      views_of[row[0].item<int64_t>()].push_back(row[1].item<int64_t>());
  }
  ASSERT_EQ(views_of.size(), 10);
  std::set<int64_t> first_flips;
  int shifted_anew = 0;
  for (const auto& [image, views] : views_of) {
    ASSERT_EQ(views.size(), 3);
    EXPECT_NE(views[0] % 2, views[1] % 2);
    EXPECT_NE(views[1] % 2, views[2] % 2);
    first_flips.insert(views[0] % 2);
    shifted_anew += views[0] != views[2] ? 1 : 0;
  }
  EXPECT_EQ(first_flips.size(), 2);
  EXPECT_GT(shifted_anew, 5);

  train("plain", {"--steps", "1", "--no-eval", "--no-augment", "--dump-batches", "batches"});
  // The middle one of 25 shifts, not mirrored.
  EXPECT_THAT(choices(1).select(1, 1).to_vector<int64_t>(), Each(2 * 12));
}

TEST_F(WickSpeedrun, RefusesBadInputBeforeTheFirstStep) {
  expect_refusal({"--batch-size", "11"}, {"larger than the data set"});
  expect_refusal({"--data", "absent"}, {"found nothing in absent"});
}

}  // namespace
}  // namespace wick::test
