// wick-pbt from the outside, on a CIFAR-10 of ten images.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

using testing::HasSubstr;

struct WickPbt : RecipeTest {
  WickPbt() : RecipeTest({SMALL_PBT, "--batch-size", "2", "--device", "cpu", "--no-eval"}) {
    write_small_cifar(dir / "data");
  }
};

TEST_F(WickPbt, SearchesAndKeepsTheBestTrial) {
  EXPECT_EQ(
      train("out", {"--trials", "2", "--workers-per-trial", "1", "--interval", "1", "--steps", "2"}).size(),
      2);
  EXPECT_THAT(lines_of(last.out).at(0), testing::AllOf(testing::StartsWith("cpu ("), HasSubstr("10 images")));
  EXPECT_THAT(last.out, HasSubstr("Best hyperparameters found were: lr "));
  EXPECT_EQ(count_parameters(state("out")), 11'173'962);
  const Words rows = lines_of(read_file(dir / "out/trials.csv"));
  ASSERT_EQ(rows.size(), 1 + 2 * 2);
  EXPECT_THAT(rows[1], testing::EndsWith(",0.1"));
  EXPECT_THAT(rows[2], testing::EndsWith(",0.2"));

  const training::Classifier best(dir / "out");
  EXPECT_EQ(best.model().state_dict().at("linear.bias").to_vector<float>(),
            state("out").at("linear.bias").to_vector<float>());
  write_photos(dir / "new", {"any"}, 1, 70, 90);
  EXPECT_NEAR(best.probabilities(dir / "new/any/0.pgm").sum().item(), 1, 1e-5);
}

TEST_F(WickPbt, RefusesBadInputBeforeTheFirstStep) {
  expect_refusal({"--trials", "0"}, {"--trials"});
  expect_refusal({"--trials", "10000000000"}, {"--trials"});
  expect_refusal({"--workers-per-trial", "-1"}, {"--workers-per-trial"});
  expect_refusal({"--interval", "-1"}, {"interval is -1"});
  expect_refusal({"--data", "absent"}, {"found nothing in absent"});
}

}  // namespace
}  // namespace wick::test
