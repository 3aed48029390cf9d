#include "wick/train/logs/profile.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

#include "tests/recipes/process.h"
#include "tests/support/files.h"
#include "wick/nn/linear.h"
#include "wick/nn/sequential.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

using testing::HasSubstr;

struct Profile : testing::Test {
  Ended train(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {TOY_PROGRAM, "--device", "cpu", "--threads", "1", "--out", "out"});
    Ended ended = run_in(dir.path(), flags);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return ended;
  }

  std::vector<nlohmann::json> events(const std::string& name) const {
    std::vector<nlohmann::json> named;
    for (const nlohmann::json& event : nlohmann::json::parse(read_file(trace))) {
      if (event.at("name") == name) named.push_back(event);
    }
    return named;
  }

  TempDir dir;
  std::filesystem::path trace = dir / "out/profile.trace.json";
};

TEST_F(Profile, CountsEachOpOfAStepOnceAndAgreesWithItsTrace) {
  // The evaluation after step 6 is in the trace, but not in the table.
  const std::string out = train({"--profile", "--steps", "8"}).out;
  std::map<std::string, double> calls;
  double op_milliseconds = 0;
  bool is_by_op = true;
  for (const std::string& line : lines_of(out)) {
    if (line.ends_with("calls  shape")) is_by_op = false;
    std::istringstream row(line);
    double share = 0;
    char percent = 0;
    double milliseconds = 0;
    double count = 0;
    std::string name;
    if (!std::getline(row >> share >> percent >> milliseconds >> count >> std::ws, name)) continue;
    calls[name] = count;
    if (is_by_op) op_milliseconds += milliseconds;
  }
  for (const char* name :
       {"conv2d", "batch_norm", "dropout", "linear", "cross_entropy", "backward: batch_norm",
        "backward: conv2d weight gradient", "optimiser", "wait for the loader", "other",
        "1x6x6 to 4, 3x3 by 1: conv2d", "1x6x6 to 4, 3x3 by 1: conv2d weight gradient"})
    EXPECT_EQ(calls[name], 1) << name << '\n' << out;
  EXPECT_FALSE(calls.contains("backward: conv2d input gradient"));

  const std::vector<nlohmann::json> steps = events("step");
  ASSERT_EQ(steps.size(), 8);
  double step_microseconds = 0;
  for (size_t i = 1; i < steps.size(); ++i) step_microseconds += steps[i].at("dur").get<double>();
  // Each row is rounded to a microsecond.
  EXPECT_NEAR(1000 * op_milliseconds, step_microseconds / 7, 0.5 * calls.size());
  EXPECT_EQ(events("conv2d weight gradient").at(0).at("args").at("detail"), "1x6x6 to 4, 3x3 by 1");
}

TEST_F(Profile, SumsTheShapesPastTheLongest30) {
  training::Profile profile(dir.path(), false, Device::cpu());
  profile.begin_step();
  for (int shape = 0; shape < 35; ++shape) {
    const wick::trace::Span span("op");
    wick::trace::Span::describe(std::to_string(shape));
  }
  profile.end_step();
  const std::string table = profile.table();
  EXPECT_THAT(table, HasSubstr("  5  5 others\n"));
  EXPECT_EQ(std::ranges::count_if(lines_of(table), testing::Matches(testing::EndsWith(": op"))), 30);
}

TEST_F(Profile, GivesEachLayerItsForwardAndBackwardPasses) {
  nn::Sequential model(nn::Named("body", nn::Sequential(nn::Linear(2, 2))));
  training::Profile profile(dir.path(), false, Device::cpu());
  profile.begin_step();
  model(ones({1, 2})).backward(ones({1, 2}));
  profile.end_step();
  EXPECT_THAT(profile.table(), HasSubstr("  2  body.0\n"));
}

TEST_F(Profile, IsOffByDefaultAndChangesNoResult) {
  EXPECT_THAT(train({"--steps", "3"}).out, testing::Not(HasSubstr("profile")));
  EXPECT_FALSE(std::filesystem::exists(trace));
  const std::string weights = read_file(dir / "out/model.safetensors");
  train({"--steps", "3", "--overwrite", "--profile"});
  EXPECT_EQ(read_file(dir / "out/model.safetensors"), weights);
}

TEST_F(Profile, GoesOnAfterAResumeAndStartsAfreshOtherwise) {
  train({"--profile", "--steps", "2"});
  EXPECT_THAT(train({"--profile", "--steps", "3", "--resume"}).out, HasSubstr("the only one"));
  EXPECT_EQ(events("step").size(), 3);
  train({"--profile", "--steps", "1", "--overwrite"});
  EXPECT_EQ(events("step").size(), 1);
  EXPECT_THAT(train({"--profile", "--steps", "0", "--overwrite"}).out, HasSubstr("took no steps"));
}

}  // namespace
}  // namespace wick::test
