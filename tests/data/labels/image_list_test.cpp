// Lists of files, several labels for an image, and the splits of class folders.
#include "wick/data/image_list.h"

#include "tests/data/labels/labelled.h"
#include "tests/support/suite.h"
#include "wick/data/image_source.h"
#include "wick/data/loader.h"
#include "wick/data/subset.h"
#include "wick/train/checkpoint/stored_run.h"
#include "wick/train/photos.h"

namespace wick::test {
namespace {

using data::ImageList;
using data::WhichSplits;
using testing::ElementsAre;
using Paths = std::vector<std::filesystem::path>;

Paths write_numbered(const std::filesystem::path& folder, int count, int first = 1) {
  Paths files;
  for (int i = 1; i <= count; ++i)
    write_file(files.emplace_back(folder / std::to_string(i)), numbered_image(first + i - 1));
  return files;
}

Tensor whole_numbers(const std::vector<int64_t>& values) { return tensor(values); }
Tensor rows(const std::vector<float>& values, int64_t classes) {
  return tensor(values).reshape({-1, classes});
}

using List = LabelledTest;

TEST_F(List, GivesOneLabelOrSeveral) {
  const Paths files = write_numbered(dir.path(), 3);
  const ImageList single(files, whole_numbers({2, 0, 2}));
  EXPECT_EQ(labels_of(single), "1:2 2:0 3:2");
  EXPECT_THAT(single.classes(), ElementsAre("0", "1", "2"));
  EXPECT_EQ(single.name(1), files[1]);

  const Tensor targets = rows({1, 1, 0, 0, 0, 1}, 2);
  const ImageList several(files, targets, {.classes = {"cat", "dog"}});
  EXPECT_EQ(labels_of(several), "1:[cat+dog] 2:[] 3:[dog]");
  expect_same(several.targets(), targets);
}

TEST_F(List, RefusesTargetsThatDoNotFitAndSkipsBadFilesIfAsked) {
  const Paths files = write_numbered(dir.path(), 2);
  expect_error([&] { ImageList(files, whole_numbers({0})); }, "must be int64 [2], or [2, classes]");
  expect_error([&] { ImageList(files, whole_numbers({0, 1}), {.classes = {"a"}}); },
               "image 1 has the label 1");
  expect_error([&] { ImageList(files, rows({0, 1, 0.5, 0}, 2)); }, "image 1 has the target 0.5");
  expect_error([&] { ImageList(files, rows({0, 1, 1, 0}, 2), {.classes = {"a"}}); }, "1 classes are named");
  std::filesystem::remove(files[0]);
  expect_error([&] { ImageList(files, whole_numbers({0, 1})); }, "1: No such file");
  EXPECT_EQ(labels_of(ImageList(files, rows({0, 1, 1, 0}, 2), {.skip_bad_images = true})), "2:[0]");
}

TEST_F(List, HasFingerprintsThatFollowTheLabelsButNotThePlace) {
  const auto fingerprint = [&](const char* folder, int64_t label) {
    const ImageList images(write_numbered(dir / folder, 2), whole_numbers({label, 1}));
    return data::ImageSource::of(images).fingerprint(0);
  };
  EXPECT_EQ(fingerprint("here", 0), fingerprint("far/away", 0));
  EXPECT_NE(fingerprint("here", 0), fingerprint("here", 1));
}

TEST_F(List, SplitsEachOfSeveralLabelsAlike) {
  // The classes have 30, 20, 5 and 1 of 60 images, and overlap.
  std::vector<float> values;
  for (int i = 0; i < 60; ++i) {
    for (const int step : {2, 3, 12, 60}) values.push_back(i % step == 0 ? 1 : 0);
  }
  const ImageList images(write_numbered(dir.path(), 60), rows(values, 4));
  for (uint64_t seed = 0; seed < 5; ++seed) {
    const auto [train, val] = data::stratified_split(images, 0.2, seed);
    std::vector<int> held(4);
    for (const int64_t i : val.indices()) {
      for (int label = 0; label < 4; ++label) held[label] += static_cast<int>(values[4 * i + label]);
    }
    EXPECT_THAT(held, ElementsAre(6, 4, 1, 0));
    EXPECT_EQ(train.size() + val.size(), 60);
  }
}

WICK_TARGET_SUITE(SeveralLabels);

TEST_P(SeveralLabels, ComeInBatchesAsRows) {
  const TempDir dir;
  const ImageList images(write_numbered(dir.path(), 3), rows({1, 1, 0, 0, 0, 1}, 2));
  data::Loader loader(data::Subset(images, {2, 0}), {.batch_size = 2, .device = target().device});
  const auto [x, y] = *loader.begin();
  EXPECT_EQ(y.device(), target().device);
  expect_same(y.to(Device()), rows({0, 1, 1, 1}, 2));
  EXPECT_NEAR(x.to_vector<float>().front(), 3.0 / 255, 1e-6);
}

using ClassFolders = LabelledTest;

TEST_F(ClassFolders, GiveTheSplitsThatAreAskedFor) {
  add(numbered_images({"train/cat/a.jpg", "train/dog/a.jpg", "val/dog/a.jpg", "test/cat/a.jpg"}));
  EXPECT_EQ(read(), "1:cat 2:dog | val 3:dog | test 4:cat");
  EXPECT_EQ(read({.splits = WhichSplits::train}), "1:cat 2:dog");
  EXPECT_EQ(read({.splits = WhichSplits::train_and_scored}), "1:cat 2:dog | val 3:dog");
  EXPECT_EQ(read({.val = dir / "set/test"}), "1:cat 2:dog | val 4:cat");
  EXPECT_EQ(read({.no_splits = true}), "4:test 1:train 2:train 3:val");

  const data::OpenImagesOptions scoring{{.classes = {"dog", "ant", "cat"}}, WhichSplits::scored};
  EXPECT_EQ(read(scoring), " | val 3:dog | test 4:cat");
  EXPECT_EQ(read(scoring, "set/train"), " | test 1:cat 2:dog");
  EXPECT_EQ(data::open_images(dir / "set", scoring).test->targets().item<int64_t>(), 2);
  EXPECT_EQ(read({.images = scoring.images, .splits = WhichSplits::scored, .multilabel = true}, "set/val"),
            " | test 3:[dog]");
}

struct OpenPhotos : LabelledTest {
  training::Photos open() const { return training::open_photos(flags, {.default_val_fraction = 0.25}); }
  static std::vector<int64_t> indices(const std::shared_ptr<const data::Dataset>& part) {
    return dynamic_cast<const data::Subset&>(*part).indices();
  }
  void resume(const training::Photos& photos) {
    const auto stored = std::make_shared<training::StoredRun>(StateDict());
    stored->state.emplace().samples = training::DatasetFingerprint::of(*photos.train);
    flags.stored = stored;
  }

  training::Flags flags{{.data = dir / "set"}};
};

TEST_F(OpenPhotos, HoldOutByDefaultOnlyWhereNothingElseCanBeScored) {
  write_numbered(dir / "set/train/ant", 8);
  write_numbered(dir / "set/train/bee", 1, 9);
  const training::Photos photos = open();
  EXPECT_EQ(photos.test->size(), 2);
  EXPECT_THAT(photos.targets.to_vector<int64_t>(), ElementsAre(0, 0, 0, 0, 0, 0, 1));
  EXPECT_EQ(indices(photos.plain_train), indices(photos.train));

  write_numbered(dir / "set/val/ant", 3);
  EXPECT_EQ(open().train->size(), 9);
  EXPECT_EQ(open().test->size(), 3);
  flags.seed = 1;
  resume(photos);
  EXPECT_EQ(indices(open().test), indices(photos.test));
}

TEST_F(OpenPhotos, NeverScoreWhatWasTrainedOn) {
  for (const char* name : {"set/ant", "set/bee"}) write_numbered(dir / name, 1);
  EXPECT_EQ(open().test, nullptr);
  write_numbered(dir / "set/ant", 8);
  flags.eval = false;
  resume(open());
  flags.eval = true;
  EXPECT_EQ(open().train->size(), 9);
  EXPECT_EQ(open().test, nullptr);
}

}  // namespace
}  // namespace wick::test
