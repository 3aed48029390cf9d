#include <gtest/gtest.h>

#include <csignal>
#include <random>

#include "tests/recipes/process.h"
#include "tests/train/events.h"
#include "tests/train/metrics.h"

namespace wick::test {
namespace {

TEST(Kills, AtRandomMomentsNeverChangeTheResult) {
  const TempDir dir;
  const auto run = [&](const std::string& out, int64_t every, double lifetime) {
    return run_in(dir.path(),
                  {TOY_PROGRAM, "--device", "cpu", "--threads", "1", "--workers", "1", "--resume", "--out",
                   out, "--checkpoint-every", std::to_string(every), "--lifetime", std::to_string(lifetime)});
  };
  ASSERT_EQ(run("unbroken", 1, -1).status, 0);
  const double duration = read_metrics(dir / "unbroken").end()[-2].at("seconds");

  std::mt19937 random(0);
  int kills = 0;
  int kills_after_a_checkpoint = 0;
  for (int64_t trial = 0; kills_after_a_checkpoint < 50; ++trial) {
    ASSERT_LT(trial, 200) << "the runs end before they can be killed";
    const std::string out = std::to_string(trial);
    // The lifetimes grow, so that a run ends on a machine that has become slower.
    for (double longest = duration / 4;; longest *= 1.1) {
      const Ended ended = run(out, 1 + trial % 4, std::uniform_real_distribution(0.0, longest)(random));
      if (ended.status == 0) break;
      ASSERT_EQ(ended.status, -SIGKILL) << ended.errors;
      ++kills;
      kills_after_a_checkpoint += std::filesystem::exists(dir / out / "checkpoint.safetensors") ? 1 : 0;
    }
    EXPECT_TRUE(read_file(dir / out / "model.safetensors") == read_file(dir / "unbroken/model.safetensors"));
    EXPECT_EQ(timeless_metrics(dir / out), timeless_metrics(dir / "unbroken"));
    EXPECT_EQ(read_scalars(dir / out), read_scalars(dir / "unbroken"));
    EXPECT_EQ(names_in(dir / out).size(), names_in(dir / "unbroken").size());
  }
  RecordProperty("kills", kills);
}

}  // namespace
}  // namespace wick::test
