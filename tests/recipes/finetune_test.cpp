// wick-finetune from the outside, on a few small images.
#include "tests/recipes/recipe.h"
#include "tests/recipes/small_sets.h"
#include "tests/support/expect.h"
#include "wick/nn/models/resnet.h"
#include "wick/tensor/creation.h"
#include "wick/train/classifier.h"

namespace wick::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct WickFinetune : RecipeTest {
  WickFinetune()
      : RecipeTest({SMALL_FINETUNE, "--batch-size", "6", "--image-size", "40", "--pretrained", "none",
                    "--device", "cpu"}) {
    write_photos(dir / "data/train", {"ant", "bee", "cow"}, 3, 50, 70);
    write_photos(dir / "data/val", {"bee", "cow"}, 1, 90, 30);
  }
};

TEST_F(WickFinetune, TrainsOnPhotosInPartsAndResumesExactly) {
  const Words flags = {"--epochs", "2", "--accumulate", "2"};
  const Records records = train("out", flags);
  EXPECT_THAT(last.out, AllOf(HasSubstr("9 images of 3 classes"), HasSubstr("batch norm sees each part"),
                              HasSubstr("epoch 2  mean loss")));
  ASSERT_EQ(records.size(), 4 + 1);
  EXPECT_NEAR(loss_of(records[0]), std::log(3), 0.5);
  EXPECT_EQ(records.back().at("samples"), 2);
  const StateDict trained = state("out");
  EXPECT_EQ(trained.at("fc.0.weight").shape(), Shape({3, 2048}));
  EXPECT_EQ(trained.at("bn1.num_batches_tracked").item(), 8);
  expect_exact_resume("out", flags, 3);
}

TEST_F(WickFinetune, StartsFromThePretrainedTrunkOnCifar) {
  write_small_cifar(dir / "cifar/cifar-10-batches-bin");
  const StateDict pretrained = nn::models::resnet50().state_dict();
  save(pretrained, dir / "imagenet.pth");
  train("out",
        {"--data", "cifar", "--pretrained", "imagenet.pth", "--steps", "1", "--no-eval", "--keep-quirks"});
  EXPECT_THAT(last.out, HasSubstr("quirk: softmax"));

  // Adam's first step moves each weight by the rate.
  const StateDict trained = state("out");
  const Tensor moved = trained.at("conv1.weight").clone().add_(pretrained.at("conv1.weight"), -1);
  EXPECT_NEAR(moved.max().item(), 0.001, 1e-6);
  EXPECT_EQ(count_parameters(trained), 23'528'522);
}

TEST_F(WickFinetune, TheLossIsCrossEntropyOrWithTheQuirksMinusAProbability) {
  // Whatever the image, this head gives the ant, the bee and the cow probabilities of 0.1, 0.2 and 0.7.
  StateDict start = nn::models::resnet18().state_dict();
  start.erase("fc.weight");
  start.erase("fc.bias");
  start.set("fc.0.weight", zeros({3, 512}));
  start.set("fc.0.bias", tensor({std::log(0.1), std::log(0.2), std::log(0.7)}));
  save(start, dir / "start.pt");
  const auto expect_losses = [&](const char* quirks, double ant, double bee, double cow) {
    const Records records =
        train("out", {"--model", "resnet18", "--init", "start.pt", "--lr", "1e-12", "--steps", "1",
                      "--accumulate", "4", "--no-shuffle", "--overwrite", quirks});
    ASSERT_EQ(records.size(), 2);
    // The batch is three ants and three bees, in parts of unequal size. The test set is a bee and a cow.
    EXPECT_NEAR(loss_of(records[0]), (ant + bee) / 2, 1e-5);
    EXPECT_NEAR(loss_of(records[1]), (bee + cow) / 2, 1e-5);
  };
  expect_losses("--keep-quirks", -0.1, -0.2, -0.7);
  expect_losses("--fix-quirks", -std::log(0.1), -std::log(0.2), -std::log(0.7));
}

TEST_F(WickFinetune, TakesAFlatFolderAndListsWhatItSkips) {
  std::filesystem::rename(dir / "data/train/ant", dir / "data/train/train");
  write_file(dir / "data/train/bee/cut.jpg", "");
  expect_refusal({"--data", "data/train"}, {"cut.jpg", "--skip-bad-images"});
  train("out", {"--data", "data/train", "--skip-bad-images", "--steps", "0"});
  EXPECT_THAT(last.errors, testing::StartsWith("skipped data/train/bee/cut.jpg: "));
  EXPECT_THAT(last.out, AllOf(HasSubstr("9 images of 3 classes"), HasSubstr("nothing is evaluated")));
}

TEST_F(WickFinetune, TakesALabelFileAndResumesOnlyWithTheSameLabels) {
  const Words flags = {"--data",  "data/train", "--labels", "labels.csv",
                       "--model", "resnet18",   "--steps",  "0"};
  write_file(dir / "labels.csv", "ant/0,small|six legs\ncow/0,large\n");
  expect_refusal(flags, {"several labels", "wick train"});
  write_file(dir / "labels.csv", "ant/0,small\nbee/0,small\ncow/0,large\n");
  train("out", flags);
  EXPECT_THAT(last.out, HasSubstr("3 images of 2 classes in data/train, labelled by labels.csv"));
  write_file(dir / "labels.csv", "ant/0,small\nbee/0,large\ncow/0,large\n");
  EXPECT_THAT(run({"--out", "out", "--resume"}).errors, HasSubstr("bee/0.pgm is new, renamed or changed"));
}

TEST_F(WickFinetune, FindsTheSplitsThatWickCheckDoes) {
  std::filesystem::rename(dir / "data/train", dir / "data/Training");
  std::filesystem::rename(dir / "data/val", dir / "data/TESTING");
  write_file(dir / "data/test/unlabelled.jpg", "");
  std::filesystem::create_directory(dir / "data/test/.ipynb_checkpoints");
  const Records records = train("out", {"--model", "resnet18", "--steps", "1"});
  EXPECT_THAT(last.out, HasSubstr("9 images of 3 classes in data/Training"));
  EXPECT_EQ(records.back().at("samples"), 2);
}

TEST_F(WickFinetune, HoldsOutAPartOfAFlatFolderForASmallerModel) {
  const Records records =
      train("out", {"--data", "data/train", "--model", "resnet18", "--val-fraction", "0.3", "--epochs", "1"});
  EXPECT_THAT(last.out, HasSubstr("6 of 9 images of 3 classes"));
  EXPECT_EQ(records.back().at("samples"), 3);
  EXPECT_EQ(state("out").at("fc.0.weight").shape(), Shape({3, 512}));
  EXPECT_TRUE(load_tensor(dir / "out/checkpoint.safetensors", {"run.applies_exif"}).item<bool>());
}

TEST_F(WickFinetune, KeepsAPretrainedHeadOnlyForTheSameClasses) {
  const auto head_after = [&](const char* out, const char* data) {
    train(out, {"--data", data, "--model", "resnet18", "--steps", "0", "--no-eval", "--seed", "1",
                "--pretrained", "old/model.safetensors"});
    return state(out).at("fc.0.weight").to_vector<float>();
  };
  train("old", {"--model", "resnet18", "--steps", "0", "--no-eval"});
  write_photos(dir / "others", {"elk", "fox", "gnu"}, 2, 8, 8);
  const std::vector<float> old_head = state("old").at("fc.0.weight").to_vector<float>();
  EXPECT_TRUE(head_after("same", "data") == old_head);
  EXPECT_FALSE(head_after("other", "others") == old_head);
  expect_error([&] { training::Classifier{dir / "other"}; }, "still random");
  // A resumed run needs its pretrained weights no more.
  std::filesystem::remove_all(dir / "old");
  train("same", {"--resume", "--steps", "0", "--pretrained", "old/model.safetensors"});
}

TEST_F(WickFinetune, FindsTheRealClassesAndHoldsOutSomeOfEach) {
  write_photos(dir / "zip/seg_train/seg_train", {"ant", "bee"}, 2, 8, 8);
  write_photos(dir / "zip/seg_train/seg_train", {"ant"}, 20, 8, 8);
  write_photos(dir / "zip/seg_test/seg_test", {"ant", "bee"}, 1, 8, 8);
  train("out", {"--data", "zip", "--model", "resnet18", "--steps", "0", "--val-fraction", "0.1"});
  EXPECT_THAT(load_tensor(dir / "out/checkpoint.safetensors", {"run.confusion"}).sum(1).to_vector<int64_t>(),
              testing::ElementsAre(2, 1));
}

TEST_F(WickFinetune, AClassThatLooksLikeASplitIsRefusedUntilItIsVouchedFor) {
  write_photos(dir / "trial", {"control", "placebo", "test"}, 2, 8, 8);
  expect_refusal({"--data", "trial"}, {"two ways", "--no-splits"});
  train("out", {"--data", "trial", "--model", "resnet18", "--steps", "0", "--no-splits"});
  EXPECT_THAT(last.out, HasSubstr("6 images of 3 classes"));
}

TEST_F(WickFinetune, RefusesBadInputBeforeTheFirstStep) {
  expect_refusal({"--accumulate", "0"}, {"--accumulate"});
  expect_refusal({"--accumulate", "7"}, {"--batch-size"});
  expect_refusal({"--image-size", "-1"}, {"--image-size"});
  expect_refusal({"--image-size", "32", "--accumulate", "2"}, {"above 32"});
  expect_refusal({"--data", "fotos"}, {"fotos is not there", "--download"});
  expect_refusal({"--pretrained", "absent.pth"}, {"absent.pth"});
  expect_refusal({"--val-fraction", "1"}, {"--val-fraction"});
  write_photos(dir / "many", {"ant", "bee"}, 250, 1, 1);
  expect_refusal({"--data", "many", "--batch-size", "500", "--image-size", "4096"},
                 {"500 images at once need over", "--accumulate"});
  write_photos(dir / "lone", {"ant"}, 2, 8, 8);
  expect_refusal({"--data", "lone"}, {"needs 2 classes"});
  write_photos(dir / "data/val", {"dog"}, 1, 8, 8);
  expect_refusal({}, {"dog"});
}

}  // namespace
}  // namespace wick::test
