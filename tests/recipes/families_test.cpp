// The recipes with models other than ResNets, and with weights that say how they were made.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "tests/support/expect.h"
#include "wick/nn/batch_norm.h"
#include "wick/nn/models/create.h"
#include "wick/nn/models/resnet.h"
#include "wick/nn/models/settings.h"
#include "wick/tensor/creation.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct FinetuneFamilies : RecipeTest {
  FinetuneFamilies() : RecipeTest({SMALL_FINETUNE, "--batch-size", "4", "--device", "cpu"}) {
    write_photos(dir / "data/train", {"ant", "bee"}, 2, 50, 70);
    write_photos(dir / "data/val", {"bee"}, 1, 90, 30);
  }

  /// The rebuilt model must give the loss that the run recorded for the one test photo.
  training::Classifier expect_same_prediction(const char* out, const Records& records) const {
    training::Classifier classifier(dir / out);
    EXPECT_NEAR(classifier.probabilities(dir / "data/val/bee/0.pgm")[1].item(),
                std::exp(-loss_of(records.back())), 1e-5);
    return classifier;
  }
};

TEST_F(FinetuneFamilies, FollowsAConfigAndResumesWithoutIt) {
  write_file(dir / "timm/config.json", R"({"architecture": "resnet18", "pretrained_cfg": {
      "input_size": [3, 48, 48], "crop_pct": 0.8, "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.5]}})");
  save(nn::models::resnet18(1).state_dict(), dir / "timm/model.safetensors");
  const Words flags = {"--model", "resnet18", "--pretrained", "timm", "--epochs", "2"};
  const Records records = train("out", flags);
  const std::string steps = to_string(expect_same_prediction("out", records).preprocessing());
  EXPECT_THAT(steps, AllOf(HasSubstr("Resize(size=60, interpolation=bicubic"),
                           HasSubstr("CenterCrop(size=(48, 48))"), HasSubstr("mean=[0.1, 0.2, 0.3]")));

  Words first_step = flags;
  first_step.insert(first_step.end(), {"--steps", "1", "--no-eval"});
  train("resumed", first_step);
  std::filesystem::remove_all(dir / "timm");
  EXPECT_EQ(train("resumed", {"--resume", "--no-eval=false"}), records);
  EXPECT_TRUE(weights("resumed") == weights("out"));

  const Records again =
      train("again", {"--model", "resnet18", "--init", "out/model.safetensors", "--steps", "0"});
  EXPECT_EQ(again.back().at("loss"), records.back().at("loss"));
}

TEST_F(FinetuneFamilies, ARunKeepsTheEpsilonOfItsWeights) {
  const auto start = nn::models::create("mobilenet_v3_small", 1);
  start->get_submodule<nn::BatchNorm>("features.1.block.0.1").set_eps(0.5);
  start->save_pretrained(dir / "start.safetensors");
  const Words flags = {
      "--model", "mobilenet_v3_small", "--pretrained", "start.safetensors", "--image-size", "64", "--epochs",
      "2"};
  const training::Classifier classifier = expect_same_prediction("out", train("out", flags));
  EXPECT_EQ(classifier.model().get_submodule<nn::BatchNorm>("features.1.block.0.1").eps(), 0.5);
  expect_exact_resume("out", flags, 1);
  for (const char* file : {"out/model.safetensors", "out/checkpoint.safetensors"})
    EXPECT_EQ(describe(nn::models::stored_settings(dir / file).value()),
              "64 x 64, epsilon 0.001, 0.5 in features.1.block.0.1");
}

TEST_F(FinetuneFamilies, GoogLeNetTrainsItsAuxiliaryHeadsAndMustBeToldOfTransformInput) {
  const StateDict start = nn::models::create("googlenet", 1)->state_dict();
  save(start, dir / "mine.pth");
  const Words flags = {"--model", "googlenet", "--image-size", "48", "--steps", "1", "--pretrained"};
  const auto with = [&](Words more) {
    more.insert(more.begin(), flags.begin(), flags.end());
    return more;
  };
  expect_refusal(with({"mine.pth"}), {"--transform-input"});
  train("off", with({"mine.pth", "--transform-input", "off", "--steps", "0", "--no-eval"}));
  EXPECT_EQ(nn::models::stored_settings(dir / "off/model.safetensors").value().transform_input, false);
  save(state("off"), dir / "init.pth");
  expect_refusal(with({"none", "--init", "init.pth"}), {"--transform-input"});

  std::filesystem::rename(dir / "mine.pth", dir / "googlenet-1378be20.pth");
  const Records records = train("out", with({"googlenet-1378be20.pth"}));
  // Each of the three heads starts near chance.
  EXPECT_NEAR(loss_of(records[0]), 1.6 * std::log(2), 0.15);
  EXPECT_FALSE(difference(state("out").at("aux1.fc1.bias"), start.at("aux1.fc1.bias"), 0).empty());
  const training::Classifier classifier = expect_same_prediction("out", records);
  EXPECT_TRUE(dynamic_cast<nn::models::Model&>(classifier.model()).transform_input());
}

TEST_F(FinetuneFamilies, ATransformerIsRebuiltForItsSize) {
  const Words flags = {"--model", "dinov2_vits14", "--pretrained", "none", "--image-size", "42", "--steps",
                       "1",       "--lr",          "1e-5"};
  expect_same_prediction("out", train("out", flags));
  EXPECT_EQ(state("out").at("pos_embed").shape(), Shape({1, 10, 384}));
}

TEST_F(FinetuneFamilies, RefusesASizeOrANameInFewWords) {
  expect_refusal({"--model", "vit_b_16", "--image-size", "100"},
                 {"--image-size: vit_b_16", "16, 32, 48, ..."});
  expect_refusal({"--model", "inception_v3", "--image-size", "64", "--pretrained", "none"}, {"75 or more"});
  expect_refusal({"--model", "swin-t"}, {"did you mean swin_t?"});
  write_photos(dir / "many", {"ant", "bee"}, 250, 1, 1);
  expect_refusal({"--model", "dinov2_vits14", "--pretrained", "none", "--data", "many", "--batch-size", "500",
                  "--image-size", "1400"},
                 {"500 images at once need over"});
  const std::string help = run({"--help"}).out;
  for (const std::string& name : nn::models::names()) EXPECT_THAT(help, HasSubstr(" " + name));
  for (const std::string& line : lines_of(help)) EXPECT_LT(line.size(), 130) << line;
}

struct CifarFamilies : RecipeTest {
  CifarFamilies() : RecipeTest({SMALL_CIFAR, "--batch-size", "4", "--device", "cpu"}) {
    write_small_cifar(dir / "data");
  }
};

TEST_F(CifarFamilies, AConvolutionForAHeadIsRebuilt) {
  train("out", {"--model", "squeezenet1_1", "--steps", "1", "--lr", "0.001"});
  const training::Classifier classifier(dir / "out");
  EXPECT_EQ(classifier.model().state_dict().at("classifier.1.weight").shape(), Shape({10, 512, 1, 1}));
  EXPECT_NEAR(classifier.probabilities(zeros({3, 32, 32}, {DType::uint8})).sum().item(), 1, 1e-5);
  expect_refusal({"--model", "alexnet"}, {"alexnet: it cannot take images of 32 x 32", "63 or more"});
}

}  // namespace
}  // namespace wick::test
