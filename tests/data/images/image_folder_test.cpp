#include "wick/data/image_folder.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "tests/data/images/samples.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/target.h"
#include "wick/base/scope.h"
#include "wick/data/image_source.h"
#include "wick/data/images/folder_index.h"
#include "wick/data/images/image_cache.h"
#include "wick/tensor/error.h"

namespace wick::test {
namespace {

using data::ImageFolder;
using data::ImageSource;
using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;

class Folder : public testing::Test {
 protected:
  void add(const Names& names) const {
    for (const std::string& name : names) write_file(root_ / name, plain_image(7));
  }
  /// The pixels of the `i`th are all i % 256.
  void add_numbered(int count) const {
    for (int i = 0; i < count; ++i) write_file(numbered(i), plain_image(i));
  }
  std::filesystem::path numbered(int i) const { return root_ / "cat" / (std::to_string(1000 + i) + ".pgm"); }

  Names names_of(const ImageFolder& folder) const {
    Names names;
    for (int64_t i = 0; i < folder.size(); ++i) names.push_back(folder.path(i).lexically_relative(root_));
    return names;
  }
  void expect_refused(const data::ImageFolderOptions& options, std::string_view text,
                      std::source_location where = std::source_location::current()) const {
    expect_error([&] { ImageFolder(root_, options); }, text, where);
  }

  TempDir temporary_;
  std::filesystem::path root_ = temporary_ / "set";
};

std::vector<int64_t> labels_of(const ImageFolder& folder) { return folder.targets().to_vector<int64_t>(); }

int first_pixel(const ImageFolder& folder, int64_t index) {
  return ImageSource::of(folder).image(index).data<uint8_t>()[0];
}

TEST_F(Folder, GivesTransformedImagesAndLabels) {
  const std::string name = "images/kinds/png/rgb8";
  write_file(root_ / "cat/a.jpg", recorded_file(name));
  write_file(root_ / "dog/b.pgm", plain_image(255));
  const ImageFolder folder(root_);
  EXPECT_THAT(folder.classes(), ElementsAre("cat", "dog"));
  EXPECT_EQ(folder.describe(), "2 images of 2 classes in " + root_.string());
  expect_same(folder.get(1)[0], ones({3, 2, 3}));
  EXPECT_EQ(folder.get(1)[1].item<int64_t>(), 1);
  expect_same(ImageFolder(root_, {.transform = {}}).get(0)[0], fixture(name).at("rgb"));
  EXPECT_EQ(ImageSource::of(folder).image(0).strides(), Shape({1, 33, 3}));
  EXPECT_EQ(ImageFolder(root_ / "").path(0).string(), (root_ / "cat/a.jpg").string());
  expect_error([&] { folder.path(2); }, "index 2 is out of range");
}

TEST_F(Folder, IgnoresLitterAtEveryDepthAndCountsIt) {
  add({"cat/a.jpg", "dog/deep/b.jpg"});
  for (const char* where : {".", "cat", "dog/deep"}) {
    for (const char* name :
         {".ipynb_checkpoints/a.jpg", "__MACOSX/cat/a.jpg", "._a.jpg", ".DS_Store", "Thumbs.db"})
      write_file(root_ / where / name, "litter");
  }
  const ImageFolder folder(root_);
  EXPECT_THAT(names_of(folder), ElementsAre("cat/a.jpg", "dog/deep/b.jpg"));
  EXPECT_THAT(labels_of(folder), ElementsAre(0, 1));
  EXPECT_EQ(folder.describe(), "2 images of 2 classes in " + root_.string() + "; 15 other files ignored");
}

TEST_F(Folder, NamesAFileThatItsOwnerMayMiss) {
  add({"cat/a.jpg", "cat/b.heic", "cat/c.gif", "cat/d", "loose.jpg"});
  EXPECT_THAT(ImageFolder(root_, {.extensions = data::torchvision_extensions()}).describe(),
              testing::EndsWith("; 4 other files ignored, such as cat/b.heic"));
  EXPECT_THAT(names_of(ImageFolder(root_, {.extensions = {".GIF"}})), ElementsAre("cat/c.gif"));
}

TEST_F(Folder, TakesWhatIsAnImageByNameOrByContent) {
  using namespace std::string_literals;
  const std::pair<std::string, std::string> images[] = {
      {"a.jfif", "jpeg/plain"}, {"b.GIF", "gif/plain"},  {"c", "jpeg/plain"},
      {"d.php", "png/rgb8"},    {"e.0", "bmp/rgb"},      {"f", "webp/lossy"},
      {"g", "pnm/rgb"},         {"h.jpg", "jpeg/plain"}, {"i.txt", "jpeg/plain"}};
  Names names;
  for (const auto& [name, kind] : images)
    write_file(root_ / names.emplace_back("cat/" + name), recorded_file("images/kinds/" + kind));
  const std::pair<std::string, std::string> others[] = {
      {"bmi.csv", "BMI,age,height,weight\n"},    {"people", "P5,P6,P7\n"},  {"empty", ""},
      {"live.mov", "\0\0\0\024ftypqt  "s},       {"paper.pdf", "%PDF-1.4"}, {"sound", "RIFF....WAVE"},
      {"boxes.xml", "<?xml version='1.0'?><a/>"}};
  for (const auto& [name, bytes] : others) write_file(root_ / "cat" / name, bytes);
  ASSERT_EQ(mkfifo((root_ / "cat/pipe").c_str(), 0600), 0);
  EXPECT_EQ(names_of(ImageFolder(root_)), names);
  EXPECT_THAT(ImageFolder(root_).describe(), HasSubstr("8 other files ignored, such as cat/bmi.csv"));

  const std::tuple<std::string, std::string, std::string> bad[] = {
      {"x.jxl", "\xFF\x0A\xFA", "a JPEG XL image"},
      {"x", std::string(128, '\0') + "DICM", "a DICOM image"},
      {"x.jfif", "", "empty"},
      {"x", "\xFF\xD8\xFF", "cut short"}};
  for (const auto& [name, bytes, what] : bad) {
    write_file(root_ / "cat" / name, bytes);
    expect_refused({}, fmt::format("cat/{}: it is {}", name, what));
    EXPECT_EQ(names_of(ImageFolder(root_, {.skip_bad_images = true})), names);
    std::filesystem::remove(root_ / "cat" / name);
  }
}

TEST_F(Folder, KnowsABadImageWithinALayersCall) {
  struct Layer : Scope {
    std::string path() const override { return "layer1.0"; }
  };
  add({"cat/a.pgm"});
  write_file(root_ / "cat/b.pgm", "<html>");
  const Layer layer;
  const ImageFolder folder(root_, {.skip_bad_images = true});
  ASSERT_EQ(folder.skipped().size(), 1);
  EXPECT_EQ(folder.skipped()[0].path, root_ / "cat/b.pgm");
  EXPECT_THAT(folder.skipped()[0].reason, testing::StartsWith("it is an HTML page"));
}

TEST_F(Folder, PutsTransparentImagesOverWhite) {
  const std::string name = "images/kinds/png/rgba8";
  write_file(root_ / "cat/a.png", recorded_file(name));
  expect_same(ImageSource::of(ImageFolder(root_)).image(0), fixture(name).at("shown"));
  const ImageFolder dropping(root_, {.drop_alpha = true});
  expect_same(ImageSource::of(dropping).image(0), fixture(name).at("rgb"));
  EXPECT_TRUE(ImageSource::of(dropping).read_options().drop_alpha);
}

TEST_F(Folder, FindsOneScaleForAllIts16BitImages) {
  add({"cat/a.pgm"});
  EXPECT_EQ(ImageFolder(root_).white_level(), std::nullopt);
  write_file(root_ / "cat/dim.png", deep_png({160, 320}));
  write_file(root_ / "dog/bright.png", deep_png({160, 4000}));
  for (const auto& options :
       {data::ImageFolderOptions{}, {.skip_bad_images = true}, {.check_files = false}}) {
    const ImageFolder folder(root_, options);
    EXPECT_EQ(folder.white_level(), 4095);
    EXPECT_THAT(folder.describe(), HasSubstr("16-bit images have white at 4095"));
    EXPECT_EQ(first_pixel(folder, 0), 7);
    EXPECT_THAT(first_row(ImageSource::of(folder).image(1)), ElementsAre(10, 20));
    EXPECT_THAT(first_row(ImageSource::of(folder).image(2)), ElementsAre(10, 250));
    EXPECT_THAT(first_row(read_image(folder.path(1), ImageSource::of(folder).read_options())),
                ElementsAre(10, 20));
  }
  const ImageFolder given(root_, {.white_level = 1023});
  EXPECT_EQ(given.white_level(), 1023);
  EXPECT_THAT(first_row(ImageSource::of(given).image(2)), ElementsAre(40, 255));
  expect_refused({.white_level = -1}, "white_level is -1");
}

TEST_F(Folder, RefusesAScaleThatLeavesMostImagesBlack) {
  for (int i = 0; i < 9; ++i) write_file(numbered(i), deep_png({0, 4000}));
  write_file(root_ / "cat/hot.png", deep_png({0, 65535}));
  expect_refused({},
                 "hot.png: its values reach 65535, but nine in ten of the 16-bit images stay within 4000");
  expect_refused({}, "set white_level to 4095");
  EXPECT_EQ(ImageFolder(root_, {.white_level = 4095}).size(), 10);
  write_file(numbered(0), deep_png({0, 65535}));
  EXPECT_EQ(ImageFolder(root_).white_level(), 65535);
}

TEST_F(Folder, RefusesA16BitImageThatAnUncheckedSetDidNotExpect) {
  add_numbered(32);
  write_file(numbered(1), deep_png({4000}));
  const ImageFolder folder(root_, {.check_files = false});
  expect_error([&] { folder.get(1); }, "1001.pgm: it has 16 bits, but the set has no scale");
}

TEST_F(Folder, HasFingerprintsThatDoNotDependOnWhereItLies) {
  // From Python: zlib.crc32(b"cat/deep/a.jpg" + checksum), and the same of the path alone. The checksum is
  // hashlib.sha256(file).digest()[:8], with the first byte's lowest bit set.
  add({"cat/deep/a.jpg", "dog/a.jpg"});
  write_file(root_ / "cat/bad.jpg", "");
  EXPECT_EQ(ImageSource::of(ImageFolder(root_, {.skip_bad_images = true})).fingerprint(0), 0x68762390U);
  std::filesystem::remove(root_ / "cat/bad.jpg");
  for (const auto& root : {root_, root_ / "", root_ / "cat/..", temporary_.path()}) {
    EXPECT_EQ(ImageSource::of(ImageFolder(root)).fingerprint(0), 0x68762390U);
    EXPECT_EQ(ImageSource::of(ImageFolder(root, {.check_files = false})).fingerprint(0), 0xD13DFD89U);
  }
}

TEST_F(Folder, HasAnotherChecksumForEachMarkOnABlankPage) {
  for (int row = 0; row < 200; ++row) {
    std::string page = plain_image(255, 200, 200);
    page[page.size() - 1 - 200 * static_cast<size_t>(row)] = 0;
    write_file(numbered(row), page);
  }
  const ImageFolder folder(root_);
  const std::span<const int64_t> checksums = ImageSource::of(folder).file_checksums();
  EXPECT_EQ(std::set(checksums.begin(), checksums.end()).size(), 200);
}

TEST_F(Folder, SamplesALargeFileWithDetailForItsChecksum) {
  std::string photo = "P5 200 200 255\n";
  for (int i = 0; i < 200 * 200; ++i) photo += static_cast<char>(i % 251);
  write_file(numbered(0), photo);
  // From Python's hashlib, by the rule in docs/formats.md.
  EXPECT_EQ(ImageSource::of(ImageFolder(root_)).file_checksums()[0], 271462352425476441);
}

TEST(ImagesInMemory, HaveFingerprintsOfTheLabelAndTheMiddleRow) {
  // From Python: zlib.crc32(struct.pack("<q", 300) + bytes([14, 20, 15, 21])).
  const data::ImageDataset images(arange(24).reshape({2, 2, 3, 2}).to(DType::uint8),
                                  tensor(std::vector<int64_t>{0, 300}));
  EXPECT_EQ(ImageSource::of(images).fingerprint(1), 0xB6D50B6DU);
}

TEST_F(Folder, HasTorchvisionsOrder) {
  // As torchvision lists them. Python puts a Latin-1 byte after most of Unicode.
  const Names names = {"B/x.png",       "a/10.jpg",    "a/2.jpg",    "a/A.JPEG", "a/a b.Jpg", "a/z.webp",
                       "a/é.jpg",       "a/한.jpg",    "a/\xE9.jpg", "a/🙂.jpg", "a/n/1.bmp", "a/n m/1.ppm",
                       "a/n.jpg/1.pgm", "a/n/o/1.tif", "a b/1.tiff", "été/1.jpg"};
  add(names);
  const ImageFolder folder(root_);
  EXPECT_EQ(names_of(folder), names);
  EXPECT_THAT(folder.classes(), ElementsAre("B", "a", "a b", "été"));
  EXPECT_THAT(labels_of(folder), ElementsAre(0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3));
}

TEST_F(Folder, FollowsLinksButNotRoundALoop) {
  add({"cat/a.jpg", "cat/deep/b.jpg", "../outside/c.jpg"});
  const std::pair<const char*, const char*> links[] = {
      {"dog", "../outside"}, {"cat/link.jpg", "a.jpg"}, {"cat/more", "../../outside"}, {"cat/deep/up", ".."},
      {"cat/self", "."},     {"cat/root", ".."},        {"cat/above", "../.."},        {"again", "."}};
  for (const auto& [name, target] : links) std::filesystem::create_symlink(target, root_ / name);
  const ImageFolder folder(root_);
  EXPECT_THAT(names_of(folder),
              ElementsAre("cat/a.jpg", "cat/link.jpg", "cat/deep/b.jpg", "cat/more/c.jpg", "dog/c.jpg"));
  EXPECT_THAT(folder.describe(), HasSubstr("5 other files ignored"));

  std::filesystem::create_symlink("gone.jpg", root_ / "cat/broken.jpg");
  expect_refused({}, "broken.jpg: No such file");
}

TEST_F(Folder, SaysThatThePathIsOneLevelOff) {
  add({"train/cat/a.jpg", "Test/cat/b.jpg"});
  write_file(root_ / "notes/readme.txt", "");
  expect_refused({}, "one level off: its folders (Test, train) are parts of a data set");
  expect_refused({.classes = {"cat"}}, "one level off");
  expect_error([&] { ImageFolder(root_ / "train/cat"); }, "one level off: it holds images, such as a.jpg");
  EXPECT_THAT(labels_of(ImageFolder(root_, {.classes = {"train", "Test"}})), ElementsAre(1, 0));

  add({"notes/c.jpg"});
  expect_refused({}, "one level off: its folders (Test, notes, train)");
}

TEST_F(Folder, RefusesARootOrAClassWithoutImages) {
  expect_refused({}, "set: No such file");
  write_file(root_ / "cat/a.txt", "a cat");
  expect_refused({}, "it has no class folders with images");
  expect_refused({.extensions = {".jpg", ".png"}}, "an image's name ends in one of .jpg .png, unlike");
  expect_error([&] { ImageFolder(root_ / "cat/a.txt"); }, "a.txt: Not a directory");
  add({"dog/a.jpg"});
  expect_refused({}, "some class folders have no images (cat)");
  expect_refused({}, (root_ / "cat/a.txt").string() + " is no image");
}

TEST_F(Folder, KeepsTheTrainingLabelsWhereAClassIsLacking) {
  add({"train/ant/a.jpg", "train/bee/a.jpg", "train/cat/a.jpg", "val/cat/a.jpg"});
  write_file(root_ / "val/ant/none.txt", "");
  const ImageFolder train(root_ / "train");
  const ImageFolder val(root_ / "val", {.classes = train.classes()});
  EXPECT_EQ(val.classes(), train.classes());
  EXPECT_THAT(labels_of(val), ElementsAre(2));

  add({"val/dog/a.jpg"});
  expect_error([&] { ImageFolder(root_ / "val", {.classes = train.classes()}); },
               "some folders (dog) are not among the classes given (ant, bee, cat)");
  expect_refused({.classes = {"a", "b", "a"}}, "has \"a\" twice");
}

TEST_F(Folder, CountsExifRotationsAndAppliesThem) {
  const Names cases = cases_under("images/turned");
  for (const std::string& name : cases) write_file(root_ / (name + ".jpg"), recorded_file(name));
  for (const bool applies : {false, true}) {
    const ImageFolder folder =
        applies ? ImageFolder(root_) : ImageFolder(root_, {.apply_exif_orientation = false});
    EXPECT_THAT(folder.describe(),
                HasSubstr(applies ? "13 EXIF rotations applied" : "13 EXIF rotations ignored"));
    for (int64_t i = 0; i < folder.size(); ++i) {
      const Tensor expected = fixture(cases[i]).at(applies ? "upright" : "rgb");
      expect_same(ImageSource::of(folder).image(i), expected);
      EXPECT_EQ(ImageSource::of(folder).shape(i), expected.shape());
    }
  }
}

TEST_F(Folder, KnowsEachShapeWithoutDecoding) {
  const Names cases = cases_under("images/kinds");
  for (const std::string& name : cases) write_file(root_ / (name + ".jpg"), recorded_file(name));
  const ImageFolder folder(root_);
  EXPECT_FALSE(ImageSource::of(ImageFolder(root_, {.check_files = false})).shape(0).has_value());
  std::filesystem::remove_all(root_);
  ASSERT_EQ(folder.size(), std::ssize(cases));
  for (int64_t i = 0; i < folder.size(); ++i) {
    const std::string name = folder.path(i).lexically_relative(root_).replace_extension();
    EXPECT_EQ(ImageSource::of(folder).shape(i), fixture(name).at("rgb").shape()) << name;
  }
}

TEST_F(Folder, RefusesBadImagesAtTheStartOrElseWhenTheyAreRead) {
  const std::string jpeg = recorded_file("images/kinds/jpeg/plain");
  add({"cat/a.jpg"});
  const std::pair<std::string, std::string> files[] = {{"", "it is empty"},
                                                       {jpeg.substr(0, jpeg.size() - 20), "it is cut short"},
                                                       {"8BPS", "it is a Photoshop"}};
  for (const auto& [bytes, reason] : files) {
    write_file(root_ / "cat/b.tif", bytes);
    const ImageFolder unchecked(root_, {.check_files = false});
    for (const std::string& text :
         {(root_ / "cat/b.tif: ").string() + reason, std::string("skip_bad_images")}) {
      expect_refused({}, text);
      expect_error([&] { unchecked.get(1); }, text);
    }
  }
  expect_refused({}, "1 of 2 images");
}

TEST_F(Folder, SkipsBadImagesAndListsThemInOrderOnAnyThreads) {
  add_numbered(100);
  add({"dog/a.jpg"});
  std::string damaged = recorded_file("images/kinds/png/rgb8");
  damaged[damaged.size() / 2] ^= 1;
  write_file(numbered(0), "");
  write_file(numbered(70), damaged);
  write_file(root_ / "cow/only.jpg", "<html>");
  for (const int count : {1, 3}) {
    const Threads threads(count);
    const ImageFolder folder(root_, {.skip_bad_images = true, .check_files = false});
    EXPECT_EQ(folder.describe(), "99 images of 3 classes in " + root_.string() + "; 3 bad images skipped");
    ASSERT_EQ(folder.skipped().size(), 3U);
    EXPECT_EQ(folder.skipped()[1].path, numbered(70));
    EXPECT_THAT(folder.skipped()[1].reason, testing::StartsWith("it is a damaged PNG"));
    for (int i = 0; i < 98; ++i) EXPECT_EQ(first_pixel(folder, i), i < 69 ? i + 1 : i + 2);
    EXPECT_EQ(folder.path(98), root_ / "dog/a.jpg");
    EXPECT_EQ(labels_of(folder)[97], 0);
    EXPECT_EQ(labels_of(folder)[98], 2);
  }
}

TEST_F(Folder, RefusesToSkipEveryImage) {
  write_file(root_ / "cat/a.jpg", "");
  expect_refused({.skip_bad_images = true}, "No image in the folder can be read");
}

TEST_F(Folder, RefusesAnImageWhoseSizeHasChanged) {
  add_numbered(1);
  const ImageFolder folder(root_);
  write_file(numbered(0), plain_image(0, 3, 2));
  expect_error([&] { folder.get(0); }, "1000.pgm: it has changed since the folder was opened");
}

TEST_F(Folder, CachesWhatFitsAndKeepsItThroughShuffledEpochsOnManyThreads) {
  constexpr int count = 60;
  constexpr int64_t cost = 18 + data::ImageCache::bytes_per_entry;
  add_numbered(count);
  const ImageFolder folder(root_, {.cache_bytes = 26 * cost - 1});
  const ImageFolder uncached(root_);
  const auto epoch = [&](int seed) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::mt19937(seed));
    for (const int i : order) {
      expect_same(ImageSource::of(folder).image(i), full({3, 2, 3}, i, {.dtype = DType::uint8}));
      EXPECT_EQ(first_pixel(uncached, i), i);
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int seed = 0; seed < 4; ++seed) threads.emplace_back(epoch, seed / 2);
  }

  // Now an image from the cache differs from its file.
  for (int i = 0; i < count; ++i) write_file(numbered(i), plain_image(255));
  for (int round = 0; round < 2; ++round) {
    int hits = 0;
    for (int i = 0; i < count; ++i) hits += first_pixel(folder, i) == i ? 1 : 0;
    EXPECT_EQ(hits, 25);
  }
  EXPECT_EQ(first_pixel(uncached, 0), 255);
  expect_refused({.cache_bytes = -1}, "cache_bytes is -1");
}

/// Under a sanitizer, whose heap this does not see, it stays the same.
int64_t heap_bytes() { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); }

TEST(ImageCache, StaysUnderItsCapEvenWithTinyImages) {
  constexpr int64_t cap = 1 << 20;
  const Tensor image = ones({3, 2, 3}, {.dtype = DType::uint8});
  const int64_t before = heap_bytes();
  data::ImageCache cache(cap);
  for (int i = 0; i < 5000; ++i) cache.offer(i, image);
  EXPECT_LE(heap_bytes() - before, cap);
  expect_same(cache.find(1000), image);
}

TEST(PathList, TakesNineBytesAndTheNameForEachFile) {
  constexpr int64_t count = 100'000;
  const int64_t before = heap_bytes();
  data::PathList paths;
  for (int64_t i = 0; i < count; ++i) {
    if (i % 1000 == 0) paths.enter("/data/imagenet/train/n" + std::to_string(i / 1000));
    paths.add(std::to_string(count + i) + ".JPEG");
  }
  paths.shrink_to_fit();
  EXPECT_LE(heap_bytes() - before, count * (9 + 11 + 1));
  EXPECT_EQ(paths[41'999], "/data/imagenet/train/n41/141999.JPEG");
  EXPECT_EQ(paths[42'000], "/data/imagenet/train/n42/142000.JPEG");
}

}  // namespace
}  // namespace wick::test
