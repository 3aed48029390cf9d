// Images in zip and tar archives, WebDataset shards and Parquet files.
#include <wick_parquet.h>

#include <random>

#include "tests/data/labels/labelled.h"
#include "tests/support/variable.h"
#include "wick/data/image_source.h"
#include "wick/data/loader.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Packed = LabelledTest;

std::string tar_gz(const Files& files) { return gzip(tar(files)); }

TEST_F(Packed, ClassFoldersAreReadAsIfUnpacked) {
  Files files = numbered_images(
      {"pets/train/cat/a.jpg", "pets/train/cat/deep/b", "pets/train/dog/a.jpg", "pets/val/dog/a.jpg"});
  files.insert({{"__MACOSX/pets/train/cat/._a.jpg", "litter"}, {"pets/train/cat/notes.txt", ""}});
  add(files);
  const data::ImageDataset unpacked = *data::open_images(dir / "set").train;
  for (const auto pack : {zip, tar, tar_gz}) {
    write_file(dir / "download/set.zip", pack(under(pack == zip ? "outer" : ".", files)));
    for (const char* path : {"download/set.zip", "download"})
      EXPECT_EQ(read({}, path), "1:cat 2:cat 3:dog | val 4:dog");
    const data::ImageDataset packed = *data::open_images(dir / "download/set.zip").train;
    EXPECT_THAT(packed.name(2), testing::ContainsRegex("download/set.zip/(outer/)?pets/train/dog/a.jpg$"));
    EXPECT_THAT(packed.describe(), HasSubstr("1 other file ignored, such as cat/notes.txt"));
    EXPECT_EQ(data::ImageSource::of(packed).fingerprint(1), data::ImageSource::of(unpacked).fingerprint(1));
  }
}

TEST_F(Packed, LargeMembersComeInAnyOrderOnManyThreads) {
  std::mt19937 random(0);
  Files files;
  for (const char* name : {"a/0.pgm", "a/1.pgm", "b/0.pgm", "b/1.pgm"}) {
    std::string& file = files[name] = "P5 400 300 255\n";
    for (int i = 0; i < 400 * 300; ++i) file += static_cast<char>(random() % 64);
  }
  add(files);
  const auto batches_of = [&](const char* path) {
    data::Loader loader(*data::open_images(dir / path).train,
                        {.batch_size = 1, .shuffle = true, .seed = 3, .num_workers = 3});
    std::vector<std::vector<float>> batches;
    for (const auto [x, y] : loader) batches.push_back(x.to_vector<float>());
    return batches;
  };
  const auto unpacked = batches_of("set");
  for (const auto pack : {zip, tar, tar_gz}) {
    write_file(dir / "packed", pack(files));
    EXPECT_TRUE(batches_of("packed") == unpacked);
  }
}

TEST_F(Packed, ArchivesMayBeSplitsWithALabelFileBesideThem) {
  add({{"train.zip", zip(numbered_images({"train/a.jpg", "train/b.jpg"}))},
       {"test.tar", tar(numbered_images({"c.jpg"}, 3))},
       {"labels.csv", "id,breed\na,pug\nb,manx\nc,pug\n"}});
  EXPECT_EQ(read(), "1:pug 2:manx | test 3:pug");
}

TEST_F(Packed, DamageIsRefusedByName) {
  Files files = numbered_images({"cat/a.jpg", "dog/b.jpg"});
  for (const auto pack : {zip, tar, tar_gz}) {
    const auto open = [&](const std::string& bytes) {
      write_files(dir.path(), {{"packed", bytes}});
      read({}, "packed");
    };
    EXPECT_GT(count_refused_mutations(pack(files), open), 30);
  }
  files["dog/c.jpg"] = "<html>";
  write_file(dir / "set.zip", zip(files));
  expect_error([&] { read({}, "set.zip"); }, "set.zip/dog/c.jpg: it is an HTML page");
  EXPECT_EQ(read({.images = {.skip_bad_images = true}}, "set.zip"), "1:cat 2:dog");

  // GNU tar stores a file's second name as a link.
  add(numbered_images({"cat/a.jpg"}));
  std::filesystem::create_hard_link(dir / "set/cat/a.jpg", dir / "set/cat/b.jpg");
  ASSERT_EQ(std::system(fmt::format("cd '{}' && tar cf links.tar set", dir.path().string()).c_str()), 0);
  expect_error([&] { read({}, "links.tar"); }, "is a link");

  write_file(dir / "set.tgz", tar_gz(files));
  const Variable nowhere("TMPDIR", (dir / "absent").c_str());
  expect_error([&] { read({}, "set.tgz"); }, "set TMPDIR to a folder with room");
}

TEST_F(Packed, WebDatasetShards) {
  add({{"pets-train-0000.tar", tar({{"k0.jpg", numbered_image(1)}, {"k0.cls", "10\n"}, {"k0.txt", "A cat"}})},
       {"pets-train-0001.tar.gz", tar_gz({{"train/k0.input.png", numbered_image(2)}, {"train/k0.cls", "2"}})},
       {"pets-validation-0000.tar",
        tar({{"k.jpg", numbered_image(3)}, {"k.json", R"({"width": 1, "label": 10})"}})},
       {"pets-test-0000.tar", tar({{"k.jpg", numbered_image(4)}, {"k.cls", "-1"}})}});
  EXPECT_EQ(read(), "1:10 2:2 | val 3:10");
  EXPECT_THAT(data::open_images(dir / "set").train->classes(), ElementsAre("2", "10"));
  EXPECT_EQ(read({}, "set/pets-validation-0000.tar"), "3:10");

  add({{"pets-train-0002.tar", tar(numbered_images({"k.jpg"}))}});
  expect_error([&] { read(); }, "0002.tar/k.jpg: it has no label in k.cls");
}

/// write_parquet.py made these files.
struct Parquet : LabelledTest {
  Parquet() { std::filesystem::copy(PARQUET_FILES, dir.path(), std::filesystem::copy_options::recursive); }
};

#if WICK_HAS_PARQUET
TEST_F(Parquet, HasTheSplitsAndClassNamesOfTheHub) {
  EXPECT_EQ(read({}, "hub"), "1:dog 2:cat 3:dog 4:cat | val 5:cat");
  const data::ImageDataset train = *data::open_images(dir / "hub").train;
  EXPECT_THAT(train.classes(), ElementsAre("dog", "cat", "unused"));
  EXPECT_EQ(train.name(3), dir / "hub/data/train-00001-of-00002.parquet/0");
  expect_error([&] { read({}, "hub/data/test-00000-of-00001.parquet"); }, "row 0 has no label");
}

TEST_F(Parquet, MayHaveListsOfLabelsAndRowsWithoutImages) {
  expect_error([&] { read({}, "tags.parquet"); }, "tags.parquet/2: it is empty");
  EXPECT_EQ(read({.images = {.skip_bad_images = true}}, "tags.parquet"), "1:[cat+dog] 2:[] 4:[dog]");
}

TEST_F(Parquet, RefusesWhatIsCutOrMixed) {
  const std::string whole = read_file(dir / "tags.parquet");
  write_file(dir / "hub/other/train.parquet", whole);
  expect_error([&] { read({}, "hub"); }, "two versions of the set");
  write_file(dir / "cut.parquet", whole.substr(0, whole.size() / 2));
  expect_error([&] { read({}, "cut.parquet"); }, "cut.parquet: it is cut short or damaged");
  write_file(dir / "pointer/train.parquet", "version https://git-lfs.github.com/spec/v1");
  expect_error([&] { read({}, "pointer"); }, "Git LFS pointer");
}
#else
TEST_F(Parquet, SaysWhatToInstall) {
  expect_error([&] { read({}, "hub"); }, "scripts/install.sh parquet");
}
#endif

}  // namespace
}  // namespace wick::test
