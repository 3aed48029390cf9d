#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/expect.h"
#include "tests/train/metrics.h"
#include "tests/train/toy.h"

namespace wick::test {
namespace {

using training::Event;
using training::Trainer;

Trainer trainer_for(Toy& toy) {
  return Trainer([&toy](const data::Batch& batch) { return toy.step(batch); });
}

TEST(Trainer, FiresEventsInOrderAndEverySoOften) {
  const TempDir dir;
  training::Flags flags = toy_flags(dir.path());
  flags.steps = 16;
  Toy toy(flags);
  Trainer trainer = trainer_for(toy);
  std::string events;
  const auto note = [&](const char* name) {
    return [&, name] { events += name + std::to_string(toy.run.step()) + " "; };
  };
  trainer.on(Event::started, note("start"));
  trainer.on(Event::epoch_started, {.every = 3}, note("third"));
  trainer.on(Event::iteration_completed, {.every = 4}, note("step"));
  trainer.on(Event::epoch_completed, note("epoch"));
  trainer.on(Event::epoch_completed, {.every = 2}, note("even"));
  trainer.on(Event::completed, note("end"));
  trainer.run(toy.run);
  EXPECT_EQ(events, "start0 step4 epoch6 step8 step12 epoch12 even12 third12 step16 end16 ");

  expect_error([&] { trainer.on(Event::epoch_started, {.every = 0}, [] {}); }, "every is 0");
  expect_error([&] { trainer.on(Event::completed, {.every = 2}, [] {}); }, "only once");
}

TEST(Trainer, ComputesWhatThePlainLoopDoes) {
  const TempDir dir;
  Toy(toy_flags(dir / "loop")).train();
  Toy toy(toy_flags(dir / "trainer"));
  Trainer trainer = trainer_for(toy);
  trainer.on(Event::epoch_completed, [&] { toy.schedule.step(); });
  trainer.run(toy.run);
  EXPECT_TRUE(read_file(dir / "loop/model.safetensors") == read_file(dir / "trainer/model.safetensors"));
}

TEST(Trainer, AtTheEndTheRunSpeaksOfItsLastEpoch) {
  const TempDir dir;
  training::Flags flags = toy_flags(dir.path());
  flags.resume = true;
  // The last resumes a run that has nothing left to do.
  for (const int64_t steps : {6, 8, 18, 18}) {
    flags.steps = steps;
    Toy toy(flags);
    Trainer trainer = trainer_for(toy);
    trainer.on(Event::epoch_completed, [&] { EXPECT_EQ(toy.run.epoch(), toy.run.step() / 6); });
    trainer.run(toy.run);

    const int64_t epoch = (steps + 5) / 6;
    double sum = 0;
    for (const nlohmann::json& record : read_metrics(dir.path()))
      sum += record.at("epoch") == epoch ? record.at("loss").get<double>() : 0;
    EXPECT_EQ(toy.run.epoch(), epoch);
    EXPECT_EQ(toy.run.epoch_is_complete(), steps % 6 == 0);
    EXPECT_DOUBLE_EQ(toy.run.epoch_loss(), sum / static_cast<double>(steps - 6 * (epoch - 1)));
  }
}

TEST(Trainer, AStoppedRunStaysStopped) {
  const TempDir dir;
  training::Flags flags = toy_flags(dir.path());
  flags.resume = true;
  for (int attempt = 0; attempt < 2; ++attempt) {
    testing::internal::CaptureStdout();
    Toy toy(flags);
    EXPECT_EQ(testing::internal::GetCapturedStdout().find("no more steps") != std::string::npos,
              attempt == 1);
    Trainer trainer = trainer_for(toy);
    trainer.on(Event::iteration_completed, {.every = 7}, [&] { toy.run.stop(); });
    trainer.run(toy.run);
    EXPECT_EQ(read_metrics(dir.path()).size(), 7);
  }
}

TEST(EarlyStopping, CountsScoresThatAreNoBetter) {
  training::EarlyStopping stopping(2, {.min_delta = 0.1});
  for (const double score : {-1.0, -2.0, 0.0, 0.05}) EXPECT_FALSE(stopping.step(score));
  training::EarlyStopping resumed(2, {.min_delta = 0.1});
  resumed.load_state_dict(stopping.state_dict());
  EXPECT_TRUE(resumed.step(0.14));
  EXPECT_FALSE(stopping.step(0.16));
  EXPECT_FALSE(stopping.step(NAN));
  EXPECT_TRUE(stopping.step(NAN));
  expect_error([] { training::EarlyStopping(0); }, "patience is 0");
}

}  // namespace
}  // namespace wick::test
