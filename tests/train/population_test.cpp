#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <set>

#include "tests/recipes/process.h"
#include "tests/support/expect.h"
#include "tests/train/format1.h"
#include "tests/train/metrics.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/io/file.h"
#include "wick/train/population/exploit_explore.h"

namespace wick::test {
namespace {

using namespace training;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

const Hyperparameter rate{.flag = "--lr", .grid = {1, 2, 3, 4, 5, 6, 7, 8, 9}, .range = Range{0.001, 0.1}};

TEST(PopulationRule, StartsFromEveryCombinationOfTheGridsAndDrawsTheRest) {
  const Hyperparameter width{.flag = "--width", .range = Range{.low = 1, .high = 3, .integer = true}};
  const Hyperparameter decay{.flag = "--decay", .range = Range{.low = 1e-6, .high = 1e-2, .log = true}};
  const auto trials =
      first_trials({.hyperparameters = {rate, width, {"--depth", {0, 1}}, decay}, .samples = 50}, 0);
  ASSERT_EQ(trials.size(), 900);
  std::set<std::vector<double>> combinations;
  int small_decays = 0;
  for (const Trial& trial : trials) {
    combinations.emplace(trial.values.begin(), trial.values.end() - 1);
    small_decays += trial.values[3] < 1e-4 ? 1 : 0;
  }
  EXPECT_EQ(combinations.size(), 9 * 3 * 2);
  EXPECT_NEAR(small_decays, 450, 60);
}

TEST(PopulationRule, TheBottomQuarterCopiesTheTopAndMutatesAsRayDoes) {
  const PopulationOptions options{.hyperparameters = {rate}};
  std::vector<Trial> trials = first_trials(options, 0);
  const std::vector<double> losses = {NAN, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8};
  for (size_t i = 0; i < 9; ++i) trials[i].score = losses[i];
  std::set<int64_t> sources;
  std::map<double, int> factors;
  for (int64_t round = 1; round <= 400; ++round) {
    const std::vector<Trial> next = next_trials(trials, options, 0, round);
    for (size_t i = 0; i < 9; ++i) {
      const double value = next[i].values[0];
      ASSERT_EQ(next[i].source >= 0, i == 0 || i >= 7);
      if (next[i].source < 0) {
        EXPECT_EQ(value, trials[i].values[0]);
        continue;
      }
      sources.insert(next[i].source);
      ++factors[value >= 0.001 && value <= 0.1 ? 0
                                               : std::round(10 * value / trials[next[i].source].values[0])];
    }
  }
  EXPECT_THAT(sources, ElementsAre(1, 2, 3));
  ASSERT_EQ(factors.size(), 3);
  EXPECT_NEAR(factors[0], 300, 60);
  EXPECT_NEAR(factors[8], 450, 60);
  EXPECT_NEAR(factors[12], 450, 60);

  EXPECT_EQ(ranking(trials, Objective::test_accuracy), (std::vector<int64_t>{8, 7, 6, 5, 4, 3, 2, 1, 0}));
  EXPECT_EQ(next_trials(std::span(trials).last(1), options, 0, 1)[0].source, -1);
  for (size_t i = 2; i < 9; ++i) trials[i].score = NAN;
  EXPECT_EQ(next_trials(trials, options, 0, 1)[8].source, 1);
}

TEST(PopulationRule, RefusesBadOptions) {
  expect_error([] { check({.interval = 0}); }, "interval is 0");
  expect_error([] { check({.quantile_fraction = 0.6}); }, "from 0 to 0.5");
  expect_error([] { check({.hyperparameters = {{"lr", {1}}}}); }, "must be a flag");
  expect_error([] { check({.hyperparameters = {{"--lr"}}}); }, "needs a grid or a range");
  expect_error([] { check({.hyperparameters = {{"--lr", {}, Range{.log = true}}}}); }, "above 0");
  expect_error([] { check({.hyperparameters = {rate, rate}}); }, "given twice");
  expect_error([] { check({.hyperparameters = {rate}, .samples = 2000}); }, "18000 trials");
}

/// Its trials descend on w * w / 2 from w = 1, so a step at the rate r multiplies w by 1 - r. See bowl.cpp.
struct Population : testing::Test {
  Ended search(const std::string& out, Words flags) const {
    flags.insert(flags.begin(),
                 {BOWL_PROGRAM, "--search", "--device", "cpu", "--threads", "2", "--out", out});
    return run_in(dir.path(), flags);
  }

  std::string table(const std::string& out) const { return read_file(dir / out / "trials.csv"); }
  double weight(const std::string& out) const { return load(dir / out / "model.safetensors").at("w").item(); }

  TempDir dir;
};

TEST_F(Population, ACopiedTrialGoesOnAtItsMutatedRateAndTheSearchBeatsTheTrialsLeftAlone) {
  ASSERT_EQ(search("out", {"--no-eval"}).errors, "");
  const Words rows = lines_of(table("out"));
  ASSERT_EQ(rows.size(), 1 + 3 * 3);
  EXPECT_EQ(rows[0], "round,trial,copied_from,step,score,\"lr\"");
  EXPECT_THAT(rows[3], testing::StartsWith("1,2,,0,nan,"));
  EXPECT_THAT(rows[6], testing::StartsWith("2,2,1,8,"));

  std::vector<nlohmann::json> steps = read_metrics(dir / "out");
  ASSERT_EQ(steps.size(), 12);
  // The best trial descends from trial 1, at 0.002, through a copy.
  EXPECT_EQ(steps[3].at("lr"), 0.002);
  EXPECT_GT(steps[11].at("lr"), 0.002);
  double w = 1;
  for (const nlohmann::json& step : steps) {
    EXPECT_NEAR(step.at("loss").get<double>(), w * w / 2, 1e-6);
    w *= 1 - step.at("lr").get<double>();
  }
  EXPECT_NEAR(weight("out"), w, 1e-6);

  ASSERT_EQ(search("alone", {"--leave-alone"}).errors, "");
  EXPECT_NEAR(weight("alone"), std::pow(1 - 0.002, 12), 1e-6);
  EXPECT_LT(weight("out"), weight("alone"));
}

TEST_F(Population, SurvivesACrashedTrialAndItsOwnDeath) {
  ASSERT_EQ(search("unbroken", {}).status, 0);
  EXPECT_THAT(search("crashed", {"--at-step-6", "crash"}).out, HasSubstr("restarts from its checkpoint"));
  EXPECT_EQ(table("crashed"), table("unbroken"));
  for (const auto& [event, status] : {std::pair{"kill", -SIGKILL},
                                      {"interrupt", 128 + SIGINT},
                                      {"hangup", 128 + SIGHUP},
                                      {"pipe", 128 + SIGPIPE}}) {
    const Ended ended = search(event, {"--at-step-6", event});
    EXPECT_EQ(ended.status, status);
    EXPECT_EQ(ended.errors.ends_with(std::string("--out ") + event + " --resume\n"), status > 0)
        << ended.errors;
    EXPECT_THAT(search(event, {}).errors, HasSubstr("--resume or --overwrite"));
    EXPECT_EQ(search(event, {"--resume"}).errors, "");
    EXPECT_EQ(table(event), table("unbroken"));
    EXPECT_EQ(weight(event), weight("unbroken"));
  }
}

TEST_F(Population, ResumesWithItsOwnFlagsAlsoInATrialThatHasNoCheckpoint) {
  const Words flags = {"--epochs", "4", "--seed", "3", "--precision", "fp64"};
  ASSERT_EQ(search("unbroken", flags).status, 0);
  Words stopping = flags;
  stopping.insert(stopping.end(), {"--steps", "2"});
  ASSERT_EQ(search("out", stopping).status, 0);
  std::filesystem::remove_all(dir / "out/trial1");
  std::filesystem::create_directory(dir / "out/trial1");
  EXPECT_EQ(run_in(dir.path(), {BOWL_PROGRAM, "--out", "out", "--resume"}).errors, "");
  EXPECT_EQ(table("out"), table("unbroken"));
}

TEST_F(Population, ResumesFromAnotherDirectoryWithItsRelativePaths) {
  save(StateDict{{"w", full({}, 2.0)}}, dir / "start.pt");
  ASSERT_EQ(search("unbroken", {"--init", "start.pt"}).status, 0);
  ASSERT_EQ(search("out", {"--init", "start.pt", "--steps", "2"}).status, 0);
  EXPECT_EQ(run_in(dir / "out", {BOWL_PROGRAM, "--out", ".", "--resume"}).errors, "");
  EXPECT_EQ(table("out"), table("unbroken"));
}

TEST_F(Population, GoesOnFromASearchInFormat1) {
  copy_format1("search", dir / "old");
  const Ended ended = search("old", {"--resume"});
  ASSERT_EQ(ended.errors, "");
  EXPECT_THAT(ended.out, testing::AllOf(testing::Not(HasSubstr("round 1")), HasSubstr("round 3")));
  const Words rows = lines_of(table("old"));
  ASSERT_EQ(rows.size(), 1 + 3 * 3);
  EXPECT_THAT(rows[6], testing::StartsWith("2,2,1,8,"));
  EXPECT_THAT(read_file(dir / "old/trial0/log.txt"), HasSubstr("resuming after step 8"));
  ASSERT_EQ(search("unbroken", {}).status, 0);
  EXPECT_NEAR(weight("old"), weight("unbroken"), 1e-6);
  EXPECT_EQ(load_tensor(dir / "old/checkpoint.safetensors", {"model.w"}).item(), weight("old"));
}

TEST_F(Population, RanksByAnEvaluationIfAskedAndSharesItsThreads) {
  for (const Objective objective : {Objective::test_loss, Objective::test_accuracy}) {
    const Ended ended = search(
        "out", {"--objective", std::to_string(static_cast<int>(objective)), "--steps", "4", "--overwrite"});
    EXPECT_THAT(ended.out, testing::AllOf(HasSubstr("trial 2 scores nan"), HasSubstr("best is trial 0")));
    EXPECT_NEAR(weight("out"), std::pow(1 - 0.001, 4), 1e-6);
  }
  // The command of each trial repeats the search's --threads 2, and two trials run at once.
  EXPECT_THAT(read_file(dir / "out/trial0/log.txt"), testing::StartsWith("cpu (1 thread"));

  // The weights of the search before stay, and nothing else that could be taken for this one's.
  EXPECT_THAT(search("out", {"--objective", "1", "--no-eval", "--overwrite"}).errors,
              HasSubstr("no evaluation"));
  EXPECT_THAT(names_in(dir / "out"),
              ElementsAre("checkpoint.safetensors", "model.safetensors", "trial0", "trial1", "trial2"));
}

TEST_F(Population, GivesUpOnATrialThatKeepsFailing) {
  const Ended ended = search("out", {"--init", "absent"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.errors, testing::AllOf(HasSubstr("log.txt ends with"), HasSubstr("absent")));
}

}  // namespace
}  // namespace wick::test
