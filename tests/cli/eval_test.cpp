// `wick eval`. Its runs take no step and give fixed odds, so the scores follow from which images are scored.
#include <nlohmann/json.hpp>

#include "tests/cli/tool.h"
#include "tests/recipes/small_sets.h"
#include "tests/train/short_run.h"
#include "wick/data/cifar.h"
#include "wick/data/image_folder.h"
#include "wick/data/subset.h"
#include "wick/nn/models/create.h"
#include "wick/train/checkpoint/run_state.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* model_name = "shufflenet_v2_x0_5";

struct Eval : ToolTest {
  void SetUp() override { write_photos(dir / "photos", {"cat", "dog"}, 5, 8, 8); }

  /// A run on `trained` that was given `settings`.
  template <class Set>
  void train(const Set& trained, const training::Settings& settings = {},
             const std::vector<double>& odds = {1, 3}, training::Task task = training::Task::multiclass) {
    net = nn::models::create(model_name, std::ssize(odds));
    set_odds(*net, "fc", odds);
    training::Flags flags;
    flags.out = dir / "run";
    flags.steps = 0;
    flags.settings = settings;
    flags.settings.emplace_back("--data", dir / "photos");
    optim::SGD sgd(net->parameters(), {.lr = 1});
    training::Run(flags, *net, sgd, data::Loader(trained, {.batch_size = trained.size()}),
                  {.model_name = model_name, .task = task})
        .finish();
  }

  /// It holds out cat/3, cat/4 and dog/4.
  void train_on_a_part() { train(data::Subset(data::ImageFolder(dir / "photos"), {0, 1, 2, 5, 6, 7, 8})); }

  json scores(Words words = {}) const {
    words.insert(words.begin(), {"eval", "run", "--json", "--device", "cpu"});
    const Ended ended = wick(words);
    EXPECT_EQ(ended.status, 0) << ended.errors;
    return json::parse(ended.out);
  }

  static Words mistaken(const json& result) {
    Words images;
    for (const json& mistake : result.at("mistakes")) {
      const fs::path path = mistake.at("image").get<std::string>();
      images.push_back(path.parent_path().filename() / path.filename());
    }
    return images;
  }

  std::unique_ptr<nn::models::Model> net;
};

TEST_F(Eval, TakesNoOtherBlankPageForOneThatTheRunTrainedOn) {
  const auto page_with_a_dot = [](size_t place) {
    return "P5 200 200 255\n" + std::string(40'000, '\xff').replace(place, 1, "x");
  };
  write_photos(dir / "photos", {"cat", "dog"}, 5, 200, 200);
  write_file(dir / "photos/cat/0.pgm", page_with_a_dot(100));
  train_on_a_part();
  write_file(dir / "more/cat/copy.pgm", page_with_a_dot(100));
  write_file(dir / "more/cat/new.pgm", page_with_a_dot(5000));
  write_photos(dir / "more", {"dog"}, 1, 12, 20);
  EXPECT_THAT(mistaken(scores({"--data", "more"})), ElementsAre("cat/new.pgm"));
}

TEST_F(Eval, MatchesClassesByNameAndGivesEveryScore) {
  train_on_a_part();
  write_photos(dir / "more", {"cat"}, 2, 12, 20);
  write_photos(dir / "more", {"dog"}, 38, 8, 8);
  const json result = scores({"--data", "more"});
  EXPECT_EQ(result.at("samples"), 40);
  EXPECT_EQ(result.at("accuracy"), 0.95);
  EXPECT_NEAR(result.at("accuracy_interval")[0].get<double>(), 0.8349612263, 1e-9);
  EXPECT_EQ(result.at("balanced_accuracy"), 0.5);
  EXPECT_EQ(result.at("classes"),
            json::parse(R"([{"class": "cat", "samples": 2, "precision": null, "recall": 0},
                                                  {"class": "dog", "samples": 38, "precision": 0.95, "recall": 1}])"));
  EXPECT_EQ(result.at("notes"), json::array());
  expect({"eval", "run", "--data", "more", "--mistakes", "1", "--report", "more.html"}, 0,
         {"95.00%  38 of 40; the 95% interval is 83.5% to 98.6%", "   95.00%  100.00%       38  dog\n",
          "75.00%  dog, but labelled cat: more/cat/0.pgm\n"});
  EXPECT_THAT(read_file(dir / "more.html"),
              testing::AllOf(HasSubstr("data:image/jpeg"), HasSubstr(">labelled cat<")));
  expect({"eval", "run", "--report", "more.html"}, 1, {"give --overwrite"});
  expect({"eval", "run", "--report", "run/report.html", "--overwrite"}, 1, {"belongs to the run"});
  expect({"eval", "run", "--report", "more/cat/0.pgm", "--overwrite"}, 2, {"must end in .html"});

  fs::remove_all(dir / "more/cat");
  EXPECT_EQ(scores({"--data", "more"}).at("accuracy"), 1);
  write_photos(dir / "more", {"eel"}, 1, 8, 8);
  expect({"eval", "run", "--data", "more"}, 1, {"eel"});
}

TEST_F(Eval, ScoresOnlyTheHeldOutPartOfTheRunsOwnData) {
  train_on_a_part();
  for (const Words& words : {Words(), Words{"--data", "./photos/"}}) {
    const json result = scores(words);
    EXPECT_EQ(result.at("samples"), 3);
    EXPECT_THAT(mistaken(result), ElementsAre("cat/3.pgm", "cat/4.pgm"));
    EXPECT_THAT(result.at("notes").get<Words>(), ElementsAre(HasSubstr("held out")));
  }
  // A wrong label is put right on each side, and a photo that was trained on is edited.
  fs::rename(dir / "photos/cat/3.pgm", dir / "photos/dog/moved.pgm");
  fs::rename(dir / "photos/cat/0.pgm", dir / "photos/dog/trained.pgm");
  write_file(dir / "photos/cat/1.pgm", "P5 8 8 255\n" + std::string(64, 'x'));
  expect({"eval", "run/model.safetensors"}, 0, {"2 of 3;", "left out 1 image added or changed"});
}

TEST_F(Eval, LeavesOutCopiesOfWhatItTrainedOn) {
  train_on_a_part();
  fs::rename(dir / "photos", dir / "moved");
  fs::rename(dir / "moved/cat/0.pgm", dir / "moved/dog/renamed.pgm");
  expect({"eval", "run"}, 1, {"is not there; give --data"});
  expect({"eval", "run", "--data", "moved"}, 0, {"1 of 3;", "left out 7 images that the run trained on"});
  fs::copy(dir / "run/model.safetensors", dir / "alone.safetensors");
  expect({"eval", "alone.safetensors", "--data", "moved"}, 0,
         {" of 10;", "cannot tell whether it trained on"});
  expect({"eval", "alone.safetensors"}, 2, {"--data is needed"});
}

TEST_F(Eval, TakesASplitToScoreOnOrRefuses) {
  train(data::ImageFolder(dir / "photos"));
  write_file(dir / "photos/cat/1.pgm", "P5 8 8 255\n" + std::string(64, 'x'));
  expect({"eval", "run"}, 1, {"held out none of the images"});

  fs::remove(dir / "photos/cat/1.pgm");
  fs::rename(dir / "photos", dir / "train");
  fs::create_directory(dir / "photos");
  fs::rename(dir / "train", dir / "photos/train");
  write_photos(dir / "photos/val", {"cat", "dog"}, 2, 8, 8);
  EXPECT_EQ(scores().at("samples"), 4);
  expect({"eval", "run", "--data", "photos/train"}, 1, {"the run trained on all of the 9 images"});
}

TEST_F(Eval, FindsTheSplitOfARunInFormat1) {
  const auto [rest, part] = data::random_split(data::ImageFolder(dir / "photos"), {7, 3}, 5);
  train(rest, {{"--seed", "5"}, {"--val-fraction", "0.3"}});
  training::RunState state;
  const std::vector<training::CheckpointPart> parts{{"model", *net}, {"run", state}};
  training::load_checkpoint({{"run", state}}, dir / "run/checkpoint.safetensors");
  state.samples.reset();
  state.began_in_format_1 = true;
  training::save_checkpoint(parts, dir / "run/checkpoint.safetensors");

  Words cats;
  for (const int64_t index : part.indices()) {
    if (index < 5) cats.push_back("cat/" + std::to_string(index) + ".pgm");
  }
  ASSERT_FALSE(cats.empty());
  const json result = scores();
  EXPECT_EQ(result.at("samples"), 3);
  EXPECT_EQ(mistaken(result), cats);
  fs::copy(dir / "photos", dir / "copy", fs::copy_options::recursive);
  expect({"eval", "run", "--data", "copy"}, 0, {"left out 7 images that the run trained on"});
}

TEST_F(Eval, ScoresARunOnCifarOnItsTestSplit) {
  fs::remove_all(dir / "photos");
  // Every image is black. The first is a bird, and the others are airplanes.
  write_file(dir / "photos/test_batch.bin", '\2' + std::string(10'000 * (1 + 3 * 32 * 32) - 1, 0));
  const data::Cifar10 test(dir / "photos", data::Split::test);
  train(data::Subset(test, {0, 1}), {}, {5, 1, 1, 1, 1, 1, 1, 1, 1, 1});
  expect({"eval", "run"}, 0, {"the test split", "9,999 of 10,000;", "airplane, but labelled bird: image 0"});
}

TEST_F(Eval, ScoresSeveralLabelsAndReadsWhatPredictWrote) {
  fs::rename(dir / "photos/cat", dir / "photos/=cat");
  write_photos(dir / "photos", {"eel"}, 1, 8, 8);
  train(data::ImageFolder(dir / "photos"), {}, {4, 3, 0.25}, training::Task::multilabel);
  write_photos(dir.path(), {"new"}, 3, 8, 8);
  write_file(dir / "mine.csv", "file,labels\n0.pgm,=cat|dog\n1.pgm,dog|eel\n2.pgm,dog\n");
  const json result = scores({"--data", "new", "--labels", "mine.csv"});
  EXPECT_EQ(result.at("accuracy"), 1.0 / 3);
  EXPECT_NEAR(result.at("mean_average_precision").get<double>(), 5.0 / 9, 1e-9);
  expect({"eval", "run", "--data", "new", "--labels", "mine.csv", "--task", "multiclass"}, 1,
         {"have several labels"});

  for (const std::string task : {"multilabel", "multiclass"}) {
    expect({"predict", "run", "new", "--task", task, "--csv", "labels.csv", "--overwrite"}, 0, {});
    const json again = scores({"--data", "new", "--task", task, "--labels", "labels.csv"});
    EXPECT_EQ(again.at("samples"), 3);
    EXPECT_EQ(again.at("accuracy"), 1);
  }
}

}  // namespace
}  // namespace wick::test
