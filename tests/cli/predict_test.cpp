// `wick predict`. predict_check.py holds its numbers to PyTorch's.
#include <nlohmann/json.hpp>

#include "tests/cli/tool.h"
#include "tests/recipes/small_sets.h"
#include "tests/train/short_run.h"
#include "wick/data/image_folder.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/resnet.h"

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
