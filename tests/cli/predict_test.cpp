// `wick predict`. predict_check.py holds its numbers to PyTorch's.
#include <nlohmann/json.hpp>

#include "tests/cli/tool.h"
#include "tests/recipes/small_sets.h"
#include "tests/train/short_run.h"
#include "wick/data/image_folder.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/resnet.h"
#include "wick/tensor/random.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

using Predict = ToolTest;

TEST_F(Predict, NamesTheClassesAndGoesOnPastABadImage) {
  write_photos(dir / "set", {"a\"\\", "b\x1b[2J\xFF", "cé"}, 1, 8, 8);
  nn::models::ResNet net = nn::models::resnet18(3);
  set_odds(net, "fc", {0.3, 0.6, 0.1});
  save_run(dir / "run", net, data::ImageFolder(dir / "set"), {.model_name = "resnet18"});
  const std::string odd = "-new\n\xFE.jpg";
  write_file(dir / odd, read_file(dir / "set/cé/0.pgm"));
  write_file(dir / "[a,b]", "");

  const Ended text = wick({"predict", "run", "--top", "2", "[a,b]", "--", odd});
  EXPECT_EQ(text.status, 1);
  EXPECT_EQ(text.out, "-new\\x0a\uFFFD.jpg\n   60.00%  b\\x1b[2J\uFFFD\n   30.00%  a\"\\\n");
  EXPECT_THAT(text.errors, testing::StartsWith("wick: [a,b]: it is empty"));

  const Ended ended = wick({"predict", "run", "--json", "--device", "cpu", "--", odd, "absent"});
  EXPECT_EQ(ended.status, 1);
  const nlohmann::json answers = nlohmann::json::parse(ended.out);
  ASSERT_EQ(answers.size(), 2);
  EXPECT_EQ(answers[0].at("image"), "-new\n\uFFFD.jpg");
  const nlohmann::json& predictions = answers[0].at("predictions");
  ASSERT_EQ(predictions.size(), 3);
  EXPECT_EQ(predictions[0].at("class"), "b\x1b[2J\uFFFD");
  EXPECT_EQ(predictions[1].at("class"), "a\"\\");
  EXPECT_EQ(predictions[2].at("class"), "cé");
  EXPECT_EQ(predictions[0].at("label"), 1);
  EXPECT_NEAR(predictions[0].at("probability").get<double>(), 0.6, 1e-6);
  EXPECT_EQ(answers[1].at("error"), "No such file or directory");

  expect({"predict", "set", odd.substr(1)}, 1, {"set has no checkpoint.safetensors"});
}

TEST_F(Predict, WalksFoldersInOrderAndBatchesChangeNoAnswer) {
  write_photos(dir / "new", {"b", "a/deep"}, 11, 150, 150);
  write_photos(dir / "new", {"a"}, 2, 40, 56);
  for (const char* junk : {".DS_Store", "a/._0.jpg", "__MACOSX/0.jpg", "notes.txt"})
    write_file(dir / "new" / junk, "junk");
  write_file(dir / "new/b/5.jpg", "");
  std::filesystem::create_directory_symlink(dir / "new", dir / "new/a/loop");
  std::filesystem::create_directory(dir / "empty");
  manual_seed(0);
  const auto net = nn::models::create("squeezenet1_1", 2);
  save_run(
      dir / "run", *net,
      data::ImageFolder(dir / "new", {.transform = data::Compose({data::Resize({40, 40}), data::ToTensor()}),
                                      .skip_bad_images = true}),
      {.model_name = "squeezenet1_1", .preprocessing = data::ToTensor()});

  Words expected{"new/a/0.pgm", "new/a/1.pgm"};
  for (const std::string folder : {"new/a/deep/", "new/b/"}) {
    for (const int number : {0, 1, 10, 2, 3, 4, 5, 6, 7, 8, 9})
      expected.push_back(folder + std::to_string(number) + ".pgm");
  }
  expected.insert(expected.end() - 5, "new/b/5.jpg");
  const Ended ended = wick({"predict", "run", "new/", "empty", "--json", "--device", "cpu"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(lines_of(ended.errors),
              testing::ElementsAre("wick: empty: it holds no images",
                                   testing::StartsWith("wick: new/b/5.jpg: it is empty")));
  const training::Classifier classifier(dir / "run");
  Words images;
  for (const nlohmann::json& answer : nlohmann::json::parse(ended.out)) {
    images.push_back(answer.at("image"));
    if (answer.contains("error")) continue;
    const nlohmann::json& best = answer.at("predictions")[0];
    EXPECT_NEAR(best.at("probability").get<double>(),
                classifier.probabilities(dir / images.back())[best.at("label").get<int64_t>()].item(), 1e-6);
  }
  EXPECT_EQ(images, expected);
}

struct PredictCsv : ToolTest {
  void save(const Words& classes, const std::vector<double>& odds, training::Task task) {
    write_photos(dir / "set", {"a"}, 1, 8, 8);
    const auto net = nn::models::create("shufflenet_v2_x0_5", std::ssize(odds));
    set_odds(*net, "fc", odds);
    std::filesystem::remove_all(dir / "run");
    save_run(dir / "run", *net, data::ImageFolder(dir / "set"),
             {.model_name = "shufflenet_v2_x0_5", .classes = classes, .task = task});
  }

  std::string row_for(const std::string& image) {
    write_file(dir / image, read_file(dir / "set/a/0.pgm"));
    expect({"predict", "run", "--csv", "out.csv", "--overwrite", "--", image}, 0, {"wrote 1 row to out.csv"});
    const std::string text = read_file(dir / "out.csv");
    EXPECT_THAT(text, testing::StartsWith("image,label,probability\n"));
    return text.substr(text.find('\n') + 1);
  }
};

TEST_F(PredictCsv, NoNameBecomesAFormula) {
  save({"=1+1", "b"}, {3, 1}, training::Task::multiclass);
  EXPECT_EQ(row_for("plain.pgm"), "plain.pgm,'=1+1,0.750000\n");
  for (const std::string name : {"=A1.pgm", "+A1.pgm", "-A1.pgm", "@A1.pgm", "＝A1.pgm"})
    EXPECT_THAT(row_for(name), testing::StartsWith("./" + name + ","));
  EXPECT_THAT(row_for("\t=A1"), testing::StartsWith("\"./\t=A1\","));
  EXPECT_THAT(row_for("a;=\"b\",\n=c"), testing::StartsWith("\"a;=\"\"b\"\",\n=c\","));
  save({"-1", "1"}, {3, 1}, training::Task::multiclass);
  EXPECT_EQ(row_for("a"), "a,-1,0.750000\n");
  save({"-1", "1"}, {4, 3}, training::Task::multilabel);
  EXPECT_EQ(row_for("a"), "a,'-1|1,0.800000|0.750000\n");
}

TEST_F(PredictCsv, SeveralLabelsAreThoseOverAHalf) {
  save({"sea", "sun", "blue sky"}, {3, 0.25, 9}, training::Task::multilabel);
  EXPECT_EQ(row_for("a"), "a,\"blue sky|sea\",0.900000|0.750000\n");
  EXPECT_EQ(wick({"predict", "run", "a"}).out, "a\n   90.00%  blue sky\n   75.00%  sea\n");
  expect({"predict", "run", "a", "--top", "3"}, 0, {"20.00%  sun"});
  save({"sea", "sun", "sky"}, {0.5, 0.25, 0.1}, training::Task::multilabel);
  EXPECT_EQ(row_for("a"), "a,,\n");
  expect({"predict", "run", "a"}, 0, {"no class is over 50%"});
}

TEST_F(PredictCsv, LosesNoFile) {
  save({"a", "b"}, {3, 1}, training::Task::multiclass);
  write_file(dir / "labels.csv", "mine");
  std::filesystem::create_directory_symlink("run", dir / "link");
  const auto refused = [&](const std::string& input, const std::string& csv, const std::string& why) {
    const std::string before = read_file(dir / csv);
    expect({"predict", "run", input, "--csv", csv, "--overwrite"}, 1, {why});
    EXPECT_TRUE(read_file(dir / csv) == before);
  };
  refused("set", "set/a/../a/0.pgm", "is one of the inputs");
  refused("set", "link/checkpoint.safetensors", "belongs to the run");
  refused("absent.jpg", "labels.csv", "no image was classified");
  expect({"predict", "run", "set", "--csv", "labels.csv"}, 1, {"give --overwrite"});
  expect({"predict", "run", "set", "--csv", "absent/labels.csv"}, 1, {"cannot write absent/labels.csv"});
  EXPECT_EQ(read_file(dir / "labels.csv"), "mine");
  expect({"predict", "run", "absent.jpg", "set", "--csv", "run/labels.csv"}, 1, {"wrote 1 row"});
}

TEST_F(Predict, AConvertedRunKeepsItsModelsSettingsOrNamesThem) {
  write_photos(dir / "set", {"a", "b"}, 1, 8, 8);
  const auto net = nn::models::create("squeezenet1_1", 2, {.image_size = 64});
  net->set_transform_input(true);
  save_run(dir / "run", *net, data::ImageFolder(dir / "set"), {.model_name = "squeezenet1_1"});
  expect({"inspect", "run"}, 0, {"64 x 64, transform_input"});
  expect({"convert", "run", "out.pt"}, 0, {"only .safetensors holds: 64 x 64, transform_input"});
  expect({"convert", "run", "out.safetensors"}, 0, {});
  net->set_transform_input(false);
  net->load_pretrained(dir / "out.safetensors");
  EXPECT_TRUE(net->transform_input());
}

TEST_F(Predict, WickModelsListsEachName) {
  const std::vector<std::string> lines = lines_of(expect({"models"}, 0, {}));
  EXPECT_EQ(lines.size(), 1 + nn::models::names().size());
  EXPECT_THAT(lines,
              testing::Contains(testing::MatchesRegex("resnet18 +1 or more +224 +hf:timm/resnet18.tv_in1k")));
  EXPECT_THAT(lines, testing::Contains(testing::MatchesRegex("cifar_resnet18 +25 to 56 +32 +none")));
}

}  // namespace
}  // namespace wick::test
