// `wick train`, on photos whose brightness tells their class.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "wick/nn/models/create.h"
#include "wick/tensor/random.h"
#include "wick/train/capacity.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* small_model = "shufflenet_v2_x0_5";

struct WickTrain : RecipeTest {
  WickTrain()
      : RecipeTest({WICK_TOOL, "train", "--device", "cpu", "--threads", "1", "--model", small_model,
                    "--image-size", "40", "--pretrained", "start.safetensors"}) {
    manual_seed(0);
    save(nn::models::create(small_model, 5)->state_dict(), dir / "start.safetensors");
    write_photos(dir / "data", {"ant", "bee", "cow"}, 20, 30, 40);
  }

  static Records of_split(Records records, const std::string& split) {
    std::erase_if(records, [&](const nlohmann::json& record) { return record.at("split") != split; });
    return records;
  }

  std::vector<double> predict(const std::string& run, const std::string& photo) const {
    return training::Classifier(dir / run).probabilities(dir / photo).to_vector<double>();
  }
};

TEST_F(WickTrain, HoldsOutAFifthAndServesItsBestEpochUnderTorchvisionsKeys) {
  const Records records = train("run", {"--lr", "0.01"});
  const std::string precision = training::is_bfloat16_faster(Device::cpu()) ? "bf16" : "fp32";
  EXPECT_THAT(last.out, HasSubstr("--epochs 20 --batch-size 16 --lr 0.01 --precision " + precision));
  EXPECT_THAT(last.out, testing::ContainsRegex("about [0-9]+ s to go"));
  const Records steps = of_split(records, "train");
  ASSERT_EQ(steps.size(), 60);
  // A head of zeros knows nothing; after its own epoch the rate warms up, and then falls.
  EXPECT_NEAR(loss_of(steps[0]), std::log(3), 1e-6);
  for (const auto& [step, lr] : {std::pair(2, 0.01), {3, 0.001}, {8, 0.01}, {34, 0.005}})
    EXPECT_NEAR(steps[step].at("lr"), lr, 1e-12) << step;

  const Records tests = of_split(records, "test");
  ASSERT_EQ(tests.size(), 20);
  EXPECT_EQ(tests[0].at("samples"), 12);
  const auto best =
      std::ranges::max_element(tests.rbegin(), tests.rend(), {},
                               [](const nlohmann::json& test) { return test.at("accuracy").get<double>(); });
  EXPECT_GT(best->at("accuracy"), 2.0 / 3);
  EXPECT_THAT(last.out, HasSubstr("best is epoch " + std::to_string(best->at("step").get<int>() / 3) + ":"));
  EXPECT_GT(predict("run", "data/cow/0.pgm")[2], 0.5);

  EXPECT_THAT(run_in(dir.path(), {WICK_TOOL, "convert", "run", "out.pt"}).out, HasSubstr("best.safetensors"));
  const StateDict converted = load(dir / "out.pt");
  EXPECT_EQ(converted.at("fc.weight").to_vector<float>(),
            load(dir / "run/best.safetensors").at("fc.weight").to_vector<float>());
  EXPECT_NO_THROW(nn::models::create(small_model, 3)->load_state_dict(converted));
}

TEST_F(WickTrain, TheBackboneStartsToLearnInTheSecondEpoch) {
  const StateDict start = load(dir / "start.safetensors");
  const auto has_moved = [&](const std::string& key) {
    return load(dir / "run/checkpoint.safetensors", {"model"}).at(key).to_vector<float>() !=
           start.at(key).to_vector<float>();
  };
  for (const std::string steps : {"3", "4"}) {
    train("run", {"--steps", steps, "--resume"});
    EXPECT_EQ(has_moved("conv1.0.weight"), steps == "4");
    EXPECT_EQ(has_moved("conv1.1.running_mean"), steps == "4");
  }
}

TEST_F(WickTrain, ResumesExactlyWithWhatItChose) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{}, "2"}, {{}, "3"}, {{}, "4"}, {{"--freeze"}, "4"}, {{"--pretrained", "none"}, "4"}};
  for (auto [flags, stop] : cases) {
    flags.insert(flags.end(), {"--epochs", "3", "--overwrite"});
    const Records unbroken = train("unbroken", flags);
    flags.insert(flags.end(), {"--steps", stop});
    train("resumed", flags);
    std::filesystem::rename(dir / "start.safetensors", dir / "gone");
    const Ended ended = run_in(dir.path(), {WICK_TOOL, "train", "--out", "resumed", "--resume"});
    std::filesystem::rename(dir / "gone", dir / "start.safetensors");
    EXPECT_EQ(ended.status, 0) << ended.errors;
    EXPECT_THAT(ended.out, Not(HasSubstr("notice")));
    EXPECT_EQ(timeless_metrics(dir / "resumed"), unbroken);
    EXPECT_TRUE(weights("resumed") == weights("unbroken"));
  }
}

TEST_F(WickTrain, AFrozenRunChangesOnlyTheHeadAndScoresAsTheWholeModelDoes) {
  write_photos(dir / "val", {"ant", "bee", "cow"}, 1, 30, 40);
  const Records records = train("run", {"--freeze", "--val", "val", "--epochs", "1", "--lr", "0.1"});
  const StateDict start = load(dir / "start.safetensors");
  for (const auto& [key, values] : state("run"))
    EXPECT_EQ(values.to_vector<double>() == start.at(key).to_vector<double>(), !key.starts_with("fc."))
        << key;
  const double loss = -std::log(predict("run", "val/ant/0.pgm")[0] * predict("run", "val/bee/0.pgm")[1] *
                                predict("run", "val/cow/0.pgm")[2]);
  EXPECT_NEAR(loss_of(of_split(records, "test").at(0)), loss / 3, 1e-5);
}

TEST_F(WickTrain, PhotosThatTellNothingGiveEvenOddsHoweverUnbalancedTheClasses) {
  write_photos(dir / "skewed", {"common"}, 18, 8, 8);
  write_photos(dir / "skewed", {"rare"}, 2, 8, 8);
  for (const auto& photo : std::filesystem::recursive_directory_iterator(dir / "skewed")) {
    if (photo.is_regular_file()) write_file(photo.path(), "P5 1 1 255\nx");
  }
  Words flags{"--data",   "skewed", "--freeze", "--no-eval", "--batch-size",       "20",
              "--epochs", "60",     "--lr",     "0.1",       "--checkpoint-every", "1000"};
  train("balanced", flags);
  EXPECT_THAT(last.out, HasSubstr("from 2 to 18 photos"));
  EXPECT_NEAR(predict("balanced", "skewed/rare/0.pgm")[1], 0.5, 0.03);
  flags.emplace_back("--no-balance");
  train("plain", flags);
  EXPECT_NEAR(predict("plain", "skewed/rare/0.pgm")[1], 0.1, 0.03);
}

TEST_F(WickTrain, LearnsSeveralLabelsForAnImage) {
  std::string table = "file,labels\n";
  for (int i = 0; i < 20; ++i) {
    const std::string name = std::to_string(i) + ".pgm,";
    table += "ant/" + name + "dark\nbee/" + name + "dark;light\ncow/" + name + "light\n";
  }
  write_file(dir / "labels.csv", table);
  train("run", {"--labels", "labels.csv", "--lr", "0.01"});
  EXPECT_THAT(last.out, HasSubstr("mAP 100.00%"));
  EXPECT_THAT(predict("run", "data/bee/0.pgm"), testing::Each(testing::Gt(0.5)));
  EXPECT_THAT(predict("run", "data/ant/0.pgm"), testing::ElementsAre(testing::Gt(0.5), testing::Lt(0.5)));
}

TEST_F(WickTrain, NeverScoresAPhotoThatTheWeightsHaveTrainedOn) {
  namespace fs = std::filesystem;
  const auto trained_by = [&](const std::string& run) {
    return load_tensor(dir / run / "checkpoint.safetensors", {"run.subset"}).to_vector<int64_t>();
  };
  train("first", {"--epochs", "1"});
  train("second", {"--epochs", "1", "--pretrained", "first", "--seed", "1"});
  train("third", {"--epochs", "1", "--seed", "1"});
  EXPECT_EQ(trained_by("second"), trained_by("first"));
  EXPECT_NE(trained_by("third"), trained_by("first"));
  fs::copy(dir / "third/best.safetensors", dir / "first/stray.safetensors");
  EXPECT_THAT(run_in(dir.path(), {WICK_TOOL, "eval", "first/stray.safetensors", "--data", "data"}).out,
              HasSubstr("cannot tell"));

  // These files differ only outside the parts that their checksums cover.
  std::string large = "P5 160 160 255\n";
  for (int i = 0; i < 160 * 160; ++i) large += static_cast<char>(i % 61);
  write_file(dir / "data/ant/0.pgm", large);
  write_file(dir / "val/ant/new.pgm", large.replace(20, 1, "\xff"));
  fs::copy(dir / "data/bee/0.pgm", dir / "val/ant/copy.pgm");
  EXPECT_EQ(train("given", {"--epochs", "1", "--val", "val"}).back().at("samples"), 1);
  EXPECT_THAT(last.errors, HasSubstr("left out 1 of the photos"));
  expect_refusal({"--val", "data"}, {"also training photos"});

  // Each class then has its 20 photos, and the same 20 again.
  for (const std::string name : {"ant", "bee", "cow"}) {
    fs::copy(dir / "data" / name, dir / name);
    fs::rename(dir / name, dir / "data" / name / "again");
  }
  train("twice", {"--epochs", "1"});
  const std::vector<int64_t> trained = trained_by("twice");
  EXPECT_LT(trained.size(), 120);
  for (const int64_t index : trained)
    EXPECT_THAT(trained, testing::Contains(index / 40 * 40 + (index + 20) % 40));
}

TEST_F(WickTrain, ResumingKeepsTheBestWeightsComparable) {
  train("run", {"--epochs", "2"});
  for (const Words& change : {Words{"--no-eval"}, Words{"--image-size", "32"}}) {
    Words flags{"--out", "run", "--resume", "--epochs", "3"};
    flags.insert(flags.end(), change.begin(), change.end());
    const Ended ended = run(flags);
    EXPECT_GT(ended.status, 0);
    EXPECT_THAT(ended.errors, HasSubstr(change.front()));
  }
  train("run", {"--resume", "--epochs", "1"});
  EXPECT_THAT(last.out, HasSubstr("has had all its epochs"));
  expect_refusal({"--pretrained", "run", "--model", "resnet18"},
                 {std::string("give --model ") + small_model});
}

#if WICK_HAS_GLOO
TEST_F(WickTrain, RanksShareTheBatchAndTheFeatures) {
  const Words flags{"--freeze", "--epochs", "2", "--precision", "fp64"};
  const Records alone = train("alone", flags);
  Words shared = flags;
  shared.insert(shared.end(), {"--nproc", "2"});
  const Records together = train("together", shared);
  ASSERT_EQ(together.size(), alone.size());
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_NEAR(loss_of(together[i]), loss_of(alone[i]), 1e-9);

  const Records unbroken = train("unbroken", {"--nproc", "2", "--epochs", "2"});
  train("resumed", {"--nproc", "2", "--epochs", "2", "--steps", "4"});
  EXPECT_EQ(train("resumed", {"--resume"}), unbroken);
  EXPECT_TRUE(weights("resumed") == weights("unbroken"));
}
#endif

#ifdef EMULATED_TOOL
TEST_F(WickTrain, FollowsTheCpuOnTheEmulatedGpu) {
  write_photos(dir / "few", {"ant", "bee"}, 7, 30, 40);
  for (Words flags : {Words{"--epochs", "2", "--lr", "1e-5"}, Words{"--epochs", "1", "--freeze"}}) {
    flags.insert(flags.end(), {"--data", "few", "--batch-size", "4", "--precision", "fp32", "--overwrite"});
    command.front() = WICK_TOOL;
    const Records expected = train("run", flags);
    command.front() = EMULATED_TOOL;
    flags.insert(flags.end(), {"--device", "cuda"});
    const Records records = train("run", flags);
    EXPECT_THAT(last.out, testing::StartsWith("cuda:0"));
    ASSERT_EQ(records.size(), expected.size());
    for (size_t i = 0; i < records.size(); ++i)
      EXPECT_NEAR(loss_of(records[i]), loss_of(expected[i]), 1e-4) << i;
  }
}
#endif

TEST_F(WickTrain, RefusesBeforeItWritesAnything) {
  expect_refusal({"--data", "fotos"}, {"wick train", "fotos is not there"});
  expect_refusal({"--freeze", "--pretrained", "none"}, {"--freeze", "trained weights"});
  expect_refusal({"--val", "data", "--val-fraction", "0.1"}, {"give one of them"});
  EXPECT_THAT(run({"--out", "data/run"}).errors, HasSubstr("taken for a class"));
  expect_refusal({"--image-size", "8"}, {"--image-size"});
  write_photos(dir / "lone", {"ant"}, 5, 8, 8);
  expect_refusal({"--data", "lone"}, {"needs 2 classes"});
  write_photos(dir / "many", {"ant", "bee"}, 1500, 1, 1);
  expect_refusal({"--data", "many", "--batch-size", "2400", "--image-size", "4096"},
                 {"2400 images at once need over"});
}

}  // namespace
}  // namespace wick::test
