#include <gmock/gmock.h>

#include <cmath>
#include <csignal>

#include "tests/data/images/samples.h"
#include "tests/support/expect.h"
#include "tests/train/album.h"
#include "tests/train/format1.h"
#include "tests/train/metrics.h"
#include "tests/train/toy.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Resume : testing::Test {
  Resume() { testing::internal::CaptureStdout(); }
  ~Resume() override {
    // The failures' own messages are in it.
    const std::string text = testing::internal::GetCapturedStdout();
    if (HasFailure()) std::fputs(text.c_str(), stdout);
  }

  std::string printed() {
    std::string text = testing::internal::GetCapturedStdout();
    testing::internal::CaptureStdout();
    return text;
  }

  void expect_unbroken() {
    Toy(toy_flags(dir / "unbroken")).train();
    EXPECT_TRUE(read_file(flags.out / "model.safetensors") == read_file(dir / "unbroken/model.safetensors"));
    EXPECT_EQ(timeless_metrics(flags.out), timeless_metrics(dir / "unbroken"));
    std::filesystem::remove_all(dir / "unbroken");
  }

  std::string checkpoint() const { return read_file(flags.out / "checkpoint.safetensors"); }

  TempDir dir;
  training::Flags flags = [&] {
    training::Flags resuming = toy_flags(dir / "run");
    resuming.resume = true;
    return resuming;
  }();
};

TEST_F(Resume, AfterEveryStepIsTheUnbrokenRun) {
  for (flags.steps = 1; flags.steps <= 19; ++*flags.steps) {
    flags.workers = *flags.steps % 3;
    Toy(flags).train();
  }
  EXPECT_THAT(printed(), AllOf(HasSubstr("starts afresh"), HasSubstr("resuming after step 17"),
                               Not(HasSubstr("notice"))));
  double seconds = 0;
  for (const nlohmann::json& record : read_metrics(flags.out)) {
    EXPECT_GE(record.value("seconds", seconds), seconds);
    seconds = record.value("seconds", seconds);
  }
  expect_unbroken();
}

TEST_F(Resume, DropsTheLogOfStepsAfterTheCheckpoint) {
  for (const int64_t every : {0, 4, 6}) {
    std::filesystem::remove_all(flags.out);
    flags.checkpoint_every = every;
    {
      Toy toy(flags);
      const auto crash = [&] {
        if (toy.run.step() == 11) throw std::runtime_error("crash");
      };
      EXPECT_THROW(toy.train(crash), std::runtime_error);
    }
    EXPECT_EQ(read_metrics(flags.out).back().at("step"), 11);
    write_file(flags.out / ".wick-0badf00d.part", "half a checkpoint");
    Toy toy(flags);
    EXPECT_EQ(toy.run.step(), every == 4 ? 8 : 6);
    EXPECT_FALSE(std::filesystem::exists(flags.out / ".wick-0badf00d.part"));
    toy.train();
    expect_unbroken();
  }
}

TEST_F(Resume, ASignalSavesAndStops) {
  for (const auto& [signal, step] : {std::pair{SIGINT, 3}, {SIGTERM, 12}}) {
    Toy toy(flags);
    try {
      toy.train([&, signal = signal, step = step] {
        if (toy.run.step() == step) std::raise(signal);
      });
      ADD_FAILURE() << "the run went on";
    } catch (const training::Interrupted& stop) {
      EXPECT_EQ(stop.signal(), signal);
      EXPECT_THAT(stop.what(), AllOf(HasSubstr("after step " + std::to_string(step)), HasSubstr("--resume")));
    }
  }
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
  Toy(flags).train();
  expect_unbroken();
}

TEST_F(Resume, ASignalAfterTheLastStepLetsTheRunWriteItsResults) {
  Toy toy(flags);
  while (toy.run.next_epoch()) {
    for (const data::Batch& batch : toy.run.batches()) toy.run.record_step(toy.step(batch));
  }
  std::raise(SIGTERM);
  EXPECT_THROW(toy.run.finish(), training::Interrupted);
  EXPECT_TRUE(std::filesystem::exists(flags.out / "model.safetensors"));
}

TEST_F(Resume, AFullDiskLeavesTheLastCheckpoint) {
  flags.steps = 2;
  Toy(flags).train();
  const std::string before = checkpoint();
  flags.steps.reset();
  {
    Toy toy(flags);
    const FullDisk full(before.size() - 1);
    expect_error([&] { toy.train(); }, "checkpoint.safetensors: File too large");
  }
  EXPECT_TRUE(checkpoint() == before);
  Toy(flags).train();
  expect_unbroken();
}

TEST_F(Resume, NanNeverReachesTheCheckpoint) {
  flags.steps = 2;
  Toy(flags).train();
  const std::string before = checkpoint();
  flags.steps.reset();
  for (const auto& [every, message] :
       {std::pair{1, "0.weight is not finite after step 3"}, {0, "loss at step 4 is nan"}}) {
    flags.checkpoint_every = every;
    Toy toy(flags);
    expect_error([&] { toy.train([&] { toy.net.parameters()[0].detach().fill_(NAN); }); }, message);
    EXPECT_TRUE(checkpoint() == before);
  }
}

TEST_F(Resume, ANewRateWinsAndKeepsItsPlaceInTheSchedule) {
  flags.steps = 8;
  Toy(flags).train();
  flags.steps.reset();
  flags.lr = 0.2;
  Toy(flags).train();
  std::vector<double> rates;
  for (const nlohmann::json& record : read_metrics(flags.out)) {
    if (record.contains("lr") && (rates.empty() || rates.back() != record.at("lr")))
      rates.push_back(record.at("lr"));
  }
  EXPECT_THAT(rates, testing::Pointwise(testing::DoubleEq(), {0.05, 0.025, 0.1, 0.05}));
}

TEST_F(Resume, AnotherBatchSizeGoesOnFromTheSameSampleWithANotice) {
  flags.steps = 8;
  flags.settings = {{"--batch-size", "8"}, {"--steps", "8"}};
  Toy(flags).train();
  flags.steps.reset();
  flags.batch_size = 4;
  flags.settings = {{"--batch-size", "4"}, {"--steps", ""}};
  Toy toy(flags);
  EXPECT_THAT(printed(),
              AllOf(HasSubstr(R"(notice: --batch-size was "8" and is now "4")"), Not(HasSubstr("--steps"))));
  toy.train();
  EXPECT_EQ(toy.run.step(), 8 + (44 - 16) / 4 + 44 / 4);
}

TEST_F(Resume, RefusesACheckpointThatIsDamagedOrAnotherRuns) {
  flags.steps = 1;
  Toy(flags).train();
  const std::string log = read_file(flags.out / "metrics.jsonl");
  expect_error([&] { Toy(flags, 1); }, "other classes");
  std::string damaged = checkpoint();
  damaged[damaged.size() - 100] ^= 1;
  write_file(flags.out / "checkpoint.safetensors", damaged);
  expect_error([&] { Toy{flags}; }, "checksum");
  EXPECT_EQ(read_file(flags.out / "metrics.jsonl"), log);

  std::filesystem::remove(flags.out / "checkpoint.safetensors");
  expect_error([&] { Toy{flags}; }, "but no checkpoint");
}

TEST_F(Resume, GoesOnFromARunInFormat1) {
  copy_format1("run", flags.out);
  flags.precision = training::Precision::fp64;
  Toy resumed(flags);
  EXPECT_EQ(resumed.run.step(), 8);
  resumed.train();
  EXPECT_THAT(read_file(flags.out / "report.html"), HasSubstr("<dt>Steps</dt><dd>18<"));

  const std::vector<nlohmann::json> records = read_metrics(flags.out);
  flags.out = dir / "unbroken";
  Toy unbroken(flags);
  unbroken.train();
  EXPECT_EQ(records.size(), read_metrics(flags.out).size());
  for (const auto& [name, tensor] : unbroken.net.state_dict())
    expect_close(resumed.net.state_dict().at(name), tensor);
}

TEST_F(Resume, AFormat1ScheduleNeedNotBeNamed) {
  copy_format1("run", flags.out);
  flags.precision = training::Precision::fp64;
  nn::Sequential net = Toy::make_net(flags);
  optim::SGD sgd(net.parameters(), {.lr = flags.lr, .momentum = 0.9});
  const optim::StepLR schedule(sgd, 1, 0.5);
  const training::Run run(flags, net, sgd, data::Loader(toy_images(44), flags.loader_options()));
  EXPECT_EQ(schedule.last_epoch(), 1);
  EXPECT_DOUBLE_EQ(sgd.lr(), 0.025);
}

TEST_F(Resume, RefusesAnotherWayOfReadingOnlyIfItChangesAnImage) {
  const auto begin_and_resume = [&] {
    nn::Sequential net = album_net();
    optim::SGD sgd(net.parameters());
    const auto loader = [&](data::ImageFolderOptions options) {
      options.transform = data::Resize({4, 4});
      return data::Loader(data::ImageFolder(dir / "photos", options));
    };
    std::filesystem::remove_all(flags.out);
    training::Run(flags, net, sgd,
                  loader({.apply_exif_orientation = false, .drop_alpha = true, .white_level = 65535}))
        .finish();
    const training::Run resumed(flags, net, sgd, loader({}));
  };
  write_photos(dir / "photos", {"ant", "bee"}, 2, 4, 4);
  begin_and_resume();
  for (const std::string& bytes : files_that_options_change()) {
    write_file(dir / "photos/bee/odd.png", bytes);
    expect_error(begin_and_resume, "odd.png would get other pixels");
  }
}

/// What the toy's checkpoint lacks.
struct Parts {
  void step() {
    weight.set_grad(full({2}, ++steps, {DType::float64}));
    adam.step();
    schedule.step();
    stops = stopping.step(-steps);
  }

  std::vector<training::CheckpointPart> all() {
    return {{"weight", weight},     {"adam", adam},   {"schedule", schedule},
            {"stopping", stopping}, {"steps", steps}, {"stops", stops}};
  }

  Tensor weight = ones({2}, {.dtype = DType::float64, .requires_grad = true});
  optim::AdamW adam{std::vector{weight}, {.lr = 0.1}};
  optim::CosineAnnealingLR schedule{adam, 5};
  training::EarlyStopping stopping{2};
  int steps = 0;
  bool stops = false;
};

TEST_F(Resume, GoesOnFromPartsInFormat1) {
  Parts unbroken;
  for (int step = 0; step < 3; ++step) unbroken.step();
  Parts resumed;
  training::load_checkpoint(resumed.all(), format1("parts.safetensors"));
  resumed.step();
  expect_close(resumed.weight, unbroken.weight);
  EXPECT_NEAR(resumed.adam.lr(), 0.05 * (1 + std::cos(3 * M_PI / 5)), 1e-12);
  EXPECT_TRUE(resumed.stops);
}

TEST_F(Resume, TwoRunsCannotShareAFolder) {
  const Toy first(flags);
  expect_error([&] { Toy{flags}; }, "another run is going on");
}

}  // namespace
}  // namespace wick::test
