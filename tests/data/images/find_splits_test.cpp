// Telling splits from classes, in the layouts that public data sets have.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "tests/data/images/samples.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/image_folder.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using data::ImageFolder;
using testing::ElementsAre;

class Layout : public testing::Test {
 protected:
  /// A new root, with an image in each of the `folders`. A closing * stands for both cat and dog.
  fs::path make(const std::string& folders) {
    fs::path root = temporary_ / std::to_string(count_++);
    std::istringstream words(folders);
    for (std::string folder; words >> folder;) {
      if (folder.ends_with('*')) {
        folder.pop_back();
        write_file(root / folder / "cat/a.jpg", plain_image(0));
        folder += "dog";
      }
      write_file(root / folder / "a.jpg", plain_image(0));
    }
    return root;
  }

  /// The training, validation and test splits, with - for none, and then the training split's classes.
  std::string reading(const std::string& folders) {
    const fs::path root = make(folders);
    const data::Splits splits = data::find_splits(root);
    const ImageFolder train(splits.train);
    std::string text = splits.train.lexically_relative(root);
    for (const std::optional<fs::path>& split : {splits.val, splits.test}) {
      text += " " + (split ? split->lexically_relative(root).string() : "-");
      if (split) {
        EXPECT_EQ(ImageFolder(*split, {.classes = train.classes()}).classes(), train.classes());
      }
    }
    text += ":";
    for (const std::string& name : train.classes()) text += " " + name;
    return text;
  }

  TempDir temporary_;
  int count_ = 0;
};

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST_F(Layout, FindsSplitsByNameAndByStructure) {
  const Cases cases = {
      {"train/* val/* test/*", "train val test: cat dog"},
      {"Training/* Validation/dog val_old/* notes", "Training Validation -: cat dog"},
      {"train/* train_aug/* valid/* validation/*", "train valid -: cat dog"},
      {"training_set/* test_set/* single_prediction", "training_set - test_set: cat dog"},
      {"seg_train/seg_train/* seg_test/seg_test/* seg_pred/seg_pred",
       "seg_train/seg_train - seg_test/seg_test: cat dog"},
      {"seg_train/seg_train/* seg_test/seg_test/dog", "seg_train/seg_train - seg_test/seg_test: cat dog"},
      {"petsTrain/* pets-dev/* petsTest/*", "petsTrain pets-dev petsTest: cat dog"},
      {"trainset/* testset/*", "trainset - testset: cat dog"},
      {"photos/* test/*", "photos - test: cat dog"},
      {"trainval/* test/dog", "trainval - test: cat dog"},
      {"train/cat/images train/dog/images val/images test/images", "train - -: cat dog"},
      {"train/* test", "train - -: cat dog"},
      {"train/* test/unknown", "train - -: cat dog"},
      {"train/* val/cat/indoor val/cat/outdoor", "train val -: cat dog"},
      {"train/* test/* copy/train/* copy/test/*", "train - test: cat dog"},
      {"train/* test/* *", "train - test: cat dog"},
  };
  for (const auto& [folders, expected] : cases) {
    EXPECT_EQ(reading(folders), expected) << folders;
    expect_error([&, &folders = folders] { ImageFolder(make(folders)); },
                 "are parts of a data set, not classes");
  }
}

TEST_F(Layout, SeesThroughWrappers) {
  EXPECT_EQ(reading("pets/*"), "pets - -: cat dog");
  EXPECT_EQ(reading("pets/pets/* pets/pets __MACOSX/pets/*"), "pets/pets - -: cat dog");
  EXPECT_EQ(reading("archive/train/* archive/val/*"), "archive/train archive/val -: cat dog");
  EXPECT_EQ(reading("train/*"), "train - -: cat dog");

  const fs::path photos = make("old/*");
  for (const char* name : {"1.jpg", "2.jpg", "3.jpg", "4.jpg"}) write_file(photos / name, plain_image(0));
  EXPECT_EQ(data::find_splits(photos).train, photos);

  const fs::path root = make("pets/images/*");
  write_file(root / "pets/annotations/cat/a.xml", "<a/>");
  EXPECT_THAT(ImageFolder(root).classes(), ElementsAre("cat", "dog"));
  EXPECT_THAT(ImageFolder(root, {.classes = {"dog", "cat"}}).targets().to_vector<int64_t>(),
              ElementsAre(1, 0));
}

TEST_F(Layout, LeavesOutASplitBesideTheClasses) {
  EXPECT_EQ(reading("* Test_Images/unknown"), ". - -: cat dog");
  EXPECT_EQ(reading("* test/*"), ". - test: cat dog");
  EXPECT_EQ(reading("pets/* pets/val/dog pets/test"), "pets pets/val -: cat dog");
  EXPECT_EQ(reading("car train/steam train/diesel test/car test/train"), ". - test: car train");

  const fs::path root = make("* test/unknown");
  EXPECT_EQ(ImageFolder(root).describe(),
            "2 images of 2 classes in " + root.string() + "; test/ left out, as no class");
  EXPECT_EQ(ImageFolder(root, {.classes = {"cat", "dog"}}).size(), 2);
  EXPECT_EQ(ImageFolder(root, {.classes = {"cat", "dog", "test"}}).size(), 3);
}

TEST_F(Layout, KeepsClassesThatOnlyLookLikeSplits) {
  const Cases cases = {
      {"*", ". - -: cat dog"},
      {"faces", ". - -: faces"},
      {"car train", ". - -: car train"},
      {"invalid valid", ". - -: invalid valid"},
      {"bullet_train test_tube train_station/platform", ". - -: bullet_train test_tube train_station"},
      {"cat/images dog/images", ". - -: cat dog"},
      {"cat/siamese cat/tabby dog/pug dog/collie", ". - -: cat dog"},
      {"good bad/dent bad/scratch", ". - -: bad good"},
      // A second split with the same folders settles what they are.
      {"train/* train/test val/* val/test", "train val -: cat dog test"},
      {"train/a/* train/b/* test/a/* test/b/*", "train - test: a b"},
  };
  for (const auto& [folders, expected] : cases) EXPECT_EQ(reading(folders), expected) << folders;
}

TEST_F(Layout, RefusesWhatCanBeReadInTwoWaysAndShowsBoth) {
  const Cases cases = {
      {"part1/* part2/*", "If part1, part2 are splits, with the classes cat, dog, then"},
      {"part1/* part2/* test/*", "If part1, part2, test are splits"},
      {"part1/* part2/* part2/fox loose more", "If the classes are loose, more, part1, part2, then"},
      {"car train/steam train/diesel", "If train is the training split, with the classes diesel, steam"},
      {"bullet_train/* test_tube/* bus/* car/*", "If bullet_train is the training split"},
      {"* pets/*", "If pets is a split or a copy of the set, with the classes cat, dog"},
      {"* test/fox test/owl", "If test is a split, with the classes fox, owl"},
      {"control placebo test", "If test is a split without labels"},
      {"control test", "If test is a split without labels"},
      {"* test1 test2", "If test1 is a split without labels"},
      {"* val", "If val is a split without labels"},
      {"masks train test", "If train is a split without labels"},
      {"train test", "there is no training split with a folder for each class"},
      {"val/* test/*", "there is no training split"},
      {"train1/* train2/*", "several folders (train1, train2) could be the same split"},
  };
  for (const auto& [folders, expected] : cases) {
    SCOPED_TRACE(folders);
    const fs::path root = make(folders);
    expect_error([&] { data::find_splits(root); }, expected);
    expect_error([&] { ImageFolder{root}; }, expected);
    std::vector<std::string> all;
    for (const fs::directory_entry& entry : fs::directory_iterator(root))
      all.push_back(entry.path().filename());
    EXPECT_EQ(ImageFolder(root, {.classes = all}).classes(), all);
  }
}

TEST_F(Layout, LeavesTheFaultsOfASplitToImageFolder) {
  const fs::path root = make("train/* val/cow test/fox test/owl");
  const data::Splits splits = data::find_splits(root);
  EXPECT_EQ(splits.val, root / "val");
  EXPECT_EQ(splits.test, root / "test");
  EXPECT_EQ(data::find_splits(root / "val/cow").train, root / "val/cow");
  expect_error([&] { data::find_splits(root / "none"); }, "none: No such file");
}

}  // namespace
}  // namespace wick::test
