#include "tests/train/events.h"

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/train/toy.h"
#include "wick/tensor/check.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/run_log.h"
#include "wick/train/logs/tensorboard_file.h"

namespace wick::test {
namespace {

using training::SummaryWriter;

Scalars scalars_of_metrics(const std::filesystem::path& folder) {
  Scalars scalars;
  const training::History history = training::read_history(folder);
  for (const training::StepRecord& record : history.steps) {
    scalars["train/loss"].emplace_back(record.step, record.loss);
    scalars["train/lr"].emplace_back(record.step, record.lr);
  }
  for (const training::TestRecord& record : history.tests) {
    scalars["test/loss"].emplace_back(record.step, record.loss);
    scalars["test/accuracy"].emplace_back(record.step, record.accuracy);
    if (!std::isnan(record.balanced_accuracy))
      scalars["test/balanced_accuracy"].emplace_back(record.step, record.balanced_accuracy);
  }
  return scalars;
}

TEST(Events, AScalarHasTheBytesThatTensorBoardWrites) {
  const TempDir dir;
  training::TensorBoardFile file("test", dir.path(), "");
  file.add_scalar("train/loss", 0.1, 300, 1700000000.25);
  file.write();
  std::string hex;
  for (const char byte : read_file(dir / names_in(dir.path()).at(0)))
    hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  // From the RecordWriter of TensorBoard 2.20.
  EXPECT_THAT(hex, testing::EndsWith("2100000000000000017becf60900001040fc54d94110ac022a130a110a0a"
                                     "747261696e2f6c6f737315cdcccc3d5f7626ba"));
}

TEST(Events, WritersShareAFolderAndWriteAtOnce) {
  const TempDir dir;
  SummaryWriter first(dir / "new/deep");
  SummaryWriter second(dir / "new/deep");
  const std::string long_tag(200, 'x');
  first.add_scalar("a", 1.5, 0);
  second.add_scalar(long_tag, -2, -1);
  SummaryWriter moved = std::move(first);
  moved.add_scalar("a", 2.5, INT64_MAX);
  EXPECT_EQ(read_scalars(dir / "new/deep"),
            Scalars({{"a", {{0, 1.5F}, {INT64_MAX, 2.5F}}}, {long_tag, {{-1, -2.F}}}}));
}

TEST(Events, AFullDiskIsAnErrorThatLosesNothing) {
  const TempDir dir;
  SummaryWriter writer(dir.path());
  expect_error(
      [&] {
        const FullDisk full(50);
        writer.add_scalar("a", 1, 1);
      },
      "SummaryWriter: cannot write");
  writer.flush();
  EXPECT_EQ(read_scalars(dir.path()), Scalars({{"a", {{1, 1.F}}}}));
  write_file(dir / "file", "");
  expect_error([&] { SummaryWriter(dir / "file"); }, "cannot make the folder");
}

TEST(Events, ARunShowsEachStepOnceAndSparesOtherWriters) {
  const TempDir dir;
  SummaryWriter(dir.path()).add_scalar("own", 1, 99);
  const auto expect_steps = [&](size_t steps) {
    Scalars expected = scalars_of_metrics(dir.path());
    EXPECT_EQ(expected.at("train/loss").size(), steps);
    expected["own"] = {{99, 1.F}};
    EXPECT_EQ(read_scalars(dir.path()), expected);
  };
  training::Flags flags = toy_flags(dir.path());
  flags.checkpoint_every = 4;
  {
    Toy toy(flags);
    const auto crash = [&] {
      if (toy.run.step() == 15) throw std::runtime_error("crash");
    };
    EXPECT_THROW(toy.train(crash), std::runtime_error);
  }
  expect_steps(15);
  flags.resume = true;
  {
    Toy toy(flags);
    expect_steps(12);
    toy.train();
    expect_steps(18);
  }

  flags.resume = false;
  flags.overwrite = true;
  flags.steps = 2;
  {
    Toy toy(flags);
    EXPECT_FALSE(std::filesystem::exists(dir / "report.html"));
    toy.train();
    expect_steps(2);
  }
  EXPECT_THAT(read_file(dir / "report.html"), testing::HasSubstr("<dt>Steps</dt><dd>2<"));

  flags.overwrite = false;
  for (const char* name : {"metrics.jsonl", "model.safetensors", "checkpoint.safetensors"})
    std::filesystem::remove(dir / name);
  expect_error([&] { training::prepare_out(flags); }, "already holds a run's report.html");
  std::filesystem::remove(dir / "report.html");
  expect_error([&] { training::prepare_out(flags); }, "already holds a run's events.out.tfevents.");
}

TEST(Events, ARunsOwnScalarsSurviveAResumeOnceAndStayText) {
  const TempDir dir;
  const std::string tag = "val/\"<mae>\"\n";
  training::Flags flags = toy_flags(dir.path());
  flags.resume = true;
  flags.checkpoint_every = 2;
  flags.steps = 4;
  for (const int64_t crash_at : {3, 0}) {
    Toy toy(flags);
    expect_error([&] { toy.run.record_scalar("", 1); }, "tag is empty");
    try {
      toy.train([&] {
        toy.run.record_scalar(tag, 0.5 * static_cast<double>(toy.run.step()));
        if (toy.run.step() == crash_at) throw std::logic_error("crash");
      });
    } catch (const std::logic_error&) {
      EXPECT_EQ(toy.run.step(), crash_at);
    }
  }
  EXPECT_EQ(read_scalars(dir.path()).at(tag), Scalars::mapped_type({{1, 0.5F}, {2, 1}, {3, 1.5F}, {4, 2}}));
  const std::string line = R"({"step": 1, "split": "scalar", "tag": "val/\"<mae>\"\n", "value": 0.5})";
  EXPECT_EQ(lines_of(read_file(dir / "metrics.jsonl")).at(1), line);
  EXPECT_THAT(read_file(dir / "report.html"), testing::HasSubstr("<h2>val/&quot;&lt;mae&gt;&quot;"));
}

TEST(RunLog, TellsTheSpeedAndTheTimeLeft) {
  using training::describe_progress;
  EXPECT_EQ(describe_progress({.step = 110, .loss = 2.5, .seconds = 5, .samples = 1000}, 100, 10100),
            "step 110/10100  loss 2.5000  200 images/s  1:23:15 left");
  EXPECT_EQ(describe_progress({.step = 4, .loss = 0.5, .seconds = 62, .samples = 62}, 0, 4),
            "step 4/4  loss 0.5000  1.0 images/s  took 1:02");
}

}  // namespace
}  // namespace wick::test
