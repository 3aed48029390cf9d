// What --resume takes from the checkpoint, and what it refuses, seen from outside the program.
#include <gmock/gmock.h>

#include "tests/recipes/recipe.h"
#include "tests/support/expect.h"
#include "tests/train/album.h"
#include "tests/train/format1.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct ResumeFlags : RecipeTest {
  ResumeFlags() : RecipeTest({ALBUM_PROGRAM}) { write_album(dir / "photos"); }

  /// Three epochs of three steps. The format 1 runs had these flags too.
  static Words with_flags(const Words& more) {
    Words all = {"--data", "photos", "--val-fraction", "0.3",      "--seed", "5",           "--batch-size",
                 "3",      "--lr",   "0.05",           "--epochs", "3",      "--precision", "fp64"};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  void expect_refused(Words flags, const std::string& text) {
    const std::string before =
        read_file(dir / "out/checkpoint.safetensors") + read_file(dir / "out/metrics.jsonl");
    flags.insert(flags.end(), {"--out", "out", "--resume"});
    const Ended ended = run(flags);
    EXPECT_GT(ended.status, 0);
    EXPECT_THAT(ended.errors, HasSubstr(text));
    EXPECT_TRUE(read_file(dir / "out/checkpoint.safetensors") + read_file(dir / "out/metrics.jsonl") ==
                before);
  }
};

TEST_F(ResumeFlags, ThoseNotGivenAreTheRunsOwn) {
  train("unbroken", with_flags({"--keep-quirks"}));
  train("out", with_flags({"--keep-quirks", "--steps", "2"}));
  train("out", {"--resume", "--steps", "5"});
  train("out", {"--resume"});
  EXPECT_THAT(last.out, AllOf(HasSubstr("resuming after step 5"), Not(HasSubstr("notice"))));
  EXPECT_TRUE(weights("out") == weights("unbroken"));
}

TEST_F(ResumeFlags, ThoseGivenWinAndASwitchCanBeTurnedOff) {
  EXPECT_EQ(train("out", with_flags({"--no-eval", "--epochs", "1"})).size(), 3);
  const Records records = train("out", {"--resume", "--epochs", "2", "--lr", "0.01"});
  EXPECT_EQ(records.size(), 6);
  EXPECT_EQ(records.back().at("lr"), 0.01);
  EXPECT_EQ(train("out", {"--resume", "--no-eval=false"}).back().at("split"), "test");
}

TEST_F(ResumeFlags, PathsSurviveAnotherDirectoryAndInitMayBeGone) {
  save(album_net().state_dict(), dir / "start.pt");
  train("unbroken", with_flags({"--init", "start.pt"}));
  train("out", with_flags({"--init", "start.pt", "--steps", "2"}));
  fs::remove(dir / "start.pt");
  EXPECT_EQ(run_in(dir / "out", {ALBUM_PROGRAM, "--out", ".", "--resume"}).errors, "");
  EXPECT_TRUE(weights("out") == weights("unbroken"));
  train("out", with_flags({"--init", "start.pt", "--resume"}));
}

TEST_F(ResumeFlags, InitRefusesWeightsThatWereTrainedUnderTheOtherQuirks) {
  train("kept", with_flags({"--keep-quirks", "--steps", "1"}));
  train("fixed", with_flags({"--steps", "1"}));
  fs::copy(dir / "kept/model.safetensors", dir / "alone.safetensors");
  copy_format1("album", dir / "old");
  fs::copy(format1("album-unbroken/model.safetensors"), dir / "old");
  const auto errors = [&](const std::string& weights, const std::string& quirks) {
    return run(with_flags({"--init", weights, quirks, "--steps", "0", "--out", "out", "--overwrite"})).errors;
  };
  for (const char* weights : {"alone.safetensors", "old/model.safetensors"}) {
    EXPECT_THAT(errors(weights, "--fix-quirks"), HasSubstr("give --keep-quirks"));
    EXPECT_EQ(errors(weights, "--keep-quirks"), "");
  }
  EXPECT_THAT(errors("fixed/model.safetensors", "--keep-quirks"), HasSubstr("leave out --keep-quirks"));
  save(album_net().state_dict(), dir / "kept/foreign.pt");
  for (const char* quirks : {"--fix-quirks", "--keep-quirks"})
    EXPECT_EQ(errors("kept/foreign.pt", quirks), "");
}

TEST_F(ResumeFlags, AFolderOfOtherRunsLendsNone) {
  train("runs/first", with_flags({"--steps", "1"}));
  EXPECT_THAT(run({"--out", "runs", "--resume"}).errors, AllOf(HasSubstr("data"), Not(HasSubstr("photos"))));
}

TEST_F(ResumeFlags, AChangeThatWouldCorruptTheRunIsRefusedByName) {
  train("out", with_flags({"--steps", "2"}));
  expect_refused({"--seed", "6"}, R"(began with --seed "5", but is now given "6")");
  expect_refused({"--val-fraction", "0.5"}, "began with --val-fraction");
  expect_refused({"--keep-quirks"}, "began with --fix-quirks, but is now given --keep-quirks");
  expect_refused({"--init", "out/model.safetensors"}, "began with --init");
}

TEST_F(ResumeFlags, PhotosMayMoveButNotChange) {
  for (const char* fraction : {"0.3", "0"}) {
    train("out", with_flags({"--steps", "2", "--val-fraction", fraction, "--overwrite"}));
    fs::rename(dir / "photos/ant/0.pgm", dir / "photos/ant/9.pgm");
    expect_refused({}, "photos/ant/9.pgm is new, renamed or changed");
    fs::copy(dir / "photos/ant/9.pgm", dir / "photos/ant/0.pgm");
    expect_refused({}, "began with 12 samples, and there are now 13");
    fs::remove(dir / "photos/ant/9.pgm");
    fs::rename(dir / "photos/bee/0.pgm", dir / "0.pgm");
    expect_refused({}, "there are now 11");
    fs::copy(dir / "photos/bee/1.pgm", dir / "photos/bee/0.pgm");
    expect_refused({}, "photos/bee/0.pgm is new, renamed or changed");
    fs::rename(dir / "0.pgm", dir / "photos/bee/0.pgm");
  }
  fs::rename(dir / "photos", dir / "moved");
  EXPECT_EQ(train("out", {"--resume", "--data", "moved"}).size(), 12);
}

TEST_F(ResumeFlags, AFormat1RunKeepsItsQuirksSplitOrderAndPixels) {
  copy_format1("album", dir / "out");
  // The second time, the checkpoint is in the new format.
  train("out", {"--resume", "--steps", "6"});
  const Records records = train("out", {"--resume"});
  const Records unbroken = timeless_metrics(format1("album-unbroken"));
  EXPECT_EQ(records.back().at("samples"), unbroken.back().at("samples"));
  EXPECT_NEAR(loss_of(records.back()), loss_of(unbroken.back()), 1e-9);
  for (const auto& [name, tensor] : load(format1("album-unbroken/model.safetensors")))
    expect_close(state("out").at(name), tensor);
}

TEST_F(ResumeFlags, AFormat1RunPredictsAsItDid) {
  nn::Sequential net = album_net();
  const training::Classifier classifier(format1("album"), net);
  EXPECT_THAT(classifier.classes(), testing::ElementsAre("ant", "bee"));
  // As the first release gave it.
  EXPECT_NEAR(classifier.probabilities(dir / "photos/bee/deep.pgm")[0].item(), 0.4609758245799746, 1e-9);
}

TEST_F(ResumeFlags, AFormat1RunRefusesPhotosThatContradictItsLastScore) {
  copy_format1("album", dir / "out");
  write_photos(dir / "photos", {"ant", "bee"}, 8, 4, 4);
  expect_refused({}, "the data has changed");
}

TEST_F(ResumeFlags, AFormat1RunRefusesPhotosThatWereRenamedSinceItsCheckpoint) {
  copy_format1("album", dir / "out");
  fs::rename(dir / "photos/ant/0.pgm", dir / "photos/ant/9.pgm");
  fs::last_write_time(dir / "photos/ant", fs::file_time_type::clock::now() + std::chrono::minutes(1));
  expect_refused({}, "the data has changed since the checkpoint");
}

TEST_F(ResumeFlags, ASplitThatIsBrighterThanTheTrainingSetIsRefused) {
  fs::create_directory(dir / "data");
  for (const char* split : {"data/train", "data/val"})
    fs::copy(dir / "photos", dir / split, fs::copy_options::recursive);
  write_file(dir / "data/val/bee/deep.pgm", "P5 4 4 65535\n" + std::string(32, 3));
  EXPECT_EQ(train("out", {}).back().at("samples"), 12);
  write_file(dir / "data/val/bee/deep.pgm", "P5 4 4 65535\n" + std::string(32, 100));
  expect_refusal({}, {"--white-level 32767"});
}

}  // namespace
}  // namespace wick::test
