#include "wick/data/cifar.h"

#include <gmock/gmock.h>

#include "tests/data/sets/set_files.h"
#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using data::Cifar10;
using data::Cifar100;
using data::Split;

void expect_images(const data::ImageDataset& set, int first_label, int count) {
  ASSERT_EQ(set.size(), count);
  for (int i = 0; i < count; ++i) {
    const auto [image, label] = set.with_transform({}).get(i);
    std::vector<uint8_t> planes(3072);
    for (int place = 0; place < 3072; ++place) planes[place] = cifar_pixel(first_label + i, place);
    EXPECT_EQ(label.item<int64_t>(), first_label + i);
    EXPECT_EQ(image.shape(), Shape({3, 32, 32}));
    EXPECT_EQ(image.to_vector<uint8_t>(), planes);
  }
}

template <class Set>
void expect_every_form_read(Edition edition, int classes, const std::string& folder,
                            const std::string& archive) {
  const Files files = under(folder, cifar_files(edition, classes));
  Files from_a_mac = under(".", files);
  from_a_mac["./" + folder + "/._test_batch"] = from_a_mac["./" + folder + "/._test"] = "resource fork";
  const std::string packed = gzip(tar(files));
  const std::vector<std::pair<Files, std::string>> forms = {
      {files, ""},
      {files, folder},
      {files, folder + "/"},
      {under(archive, files), ""},
      {{{archive + ".tar.gz", packed}}, ""},
      {{{archive + ".tar.gz", packed}}, archive + ".tar.gz"},
      {{{archive + ".tgz", packed}}, ""},
      {{{archive + ".tar", tar(from_a_mac)}}, ""},
      {{{"renamed", packed}}, "renamed"},
      {{{"archive.zip", zip(files)}}, "archive.zip"},
  };
  for (const auto& [content, path] : forms) {
    SCOPED_TRACE(content.begin()->first + " as '" + path + "'");
    const TempDir dir;
    write_files(dir.path(), content);
    expect_images(Set(dir / path, Split::train), classes - 10, 10);
    expect_images(Set(dir / path, Split::test), 7, 1);
  }
  offer_seed("cifar", cifar_batch(edition, classes, {7}));
  offer_seed("cifar", packed);
}

struct Cifar : testing::Test {
  /// CIFAR-10, with one batch replaced.
  void expect_batch_refused(const std::string& bytes, const std::string& cause) const {
    Files files = cifar_files(Edition::binary, 10);
    files["data_batch_3.bin"] = bytes;
    write_files(dir.path(), files);
    expect_refused(dir.path(), (dir / "data_batch_3.bin").string() + ": " + cause);
    write_file(dir / "set.tgz", gzip(tar(files)));
    expect_refused(dir / "set.tgz", "data_batch_3.bin");
  }

  static void expect_refused(const fs::path& path, const std::string& text) {
    expect_error([&] { Cifar10(path, Split::train); }, text);
  }

  SmallStandardSets small;
  TempDir dir;
};

TEST_F(Cifar, ReadsBothEditionsAsFolderParentOrArchive) {
  expect_every_form_read<Cifar10>(Edition::binary, 10, "cifar-10-batches-bin", "cifar-10-binary");
  expect_every_form_read<Cifar10>(Edition::python, 10, "cifar-10-batches-py", "cifar-10-python");
  expect_every_form_read<Cifar100>(Edition::binary, 100, "cifar-100-binary", "cifar-100-binary");
  expect_every_form_read<Cifar100>(Edition::python, 100, "cifar-100-python", "cifar-100-python");
}

TEST_F(Cifar, GivesEachSetOfOneRootItsOwnImagesAndClasses) {
  write_files(dir / "cifar-10-batches-py", cifar_files(Edition::python, 10));
  write_files(dir / "cifar-100-python", cifar_files(Edition::python, 100));
  const Cifar10 ten(dir.path(), Split::train);
  const Cifar100 hundred(dir.path(), Split::train, {.transform = {}});
  expect_images(ten, 0, 10);
  expect_images(hundred, 90, 10);
  EXPECT_EQ(ten.classes().at(3), "cat");
  EXPECT_EQ(hundred.classes().at(99), "worm");
  EXPECT_EQ(ten.get(0)[0].dtype(), DType::float32);
  EXPECT_EQ(hundred.get(0)[0].dtype(), DType::uint8);
  EXPECT_EQ(ten.describe(), "10 images in " + (dir / "cifar-10-batches-py").string());
}

TEST_F(Cifar, TellsTheEditionByContentAndReadsManyRecords) {
  std::vector<int> labels(100);
  for (int i = 0; i < 100; ++i) labels[i] = i;
  data::standard_sets().cifar100.test_size = 100;
  write_file(dir / "a/test", cifar_batch(Edition::binary, 100, labels));
  write_file(dir / "b/TEST.BIN", cifar_batch(Edition::python, 100, labels));
  expect_images(Cifar100(dir / "a", Split::test), 0, 100);
  expect_images(Cifar100(dir / "b", Split::test), 0, 100);
}

TEST_F(Cifar, NeverTakesOneSetForTheOther) {
  for (const Edition edition : {Edition::binary, Edition::python}) {
    write_file(dir / "test_batch", cifar_batch(edition, 100, {7}));
    write_file(dir / "test", cifar_batch(edition, 10, {7}));
    const std::string cause =
        edition == Edition::binary ? "but its 1 images take" : "not a batch of this set";
    expect_error([&] { Cifar10(dir.path(), Split::test); }, cause);
    expect_error([&] { Cifar100(dir.path(), Split::test); }, cause);
  }
}

TEST_F(Cifar, RefusesToGoOnWithoutOneBatch) {
  Files files = cifar_files(Edition::python, 10);
  files.erase("data_batch_4");
  write_files(dir / "set", files);
  write_file(dir / "set.tar.gz", gzip(tar(files)));
  expect_refused(dir / "set",
                 "data_batch_4[.bin] is missing from " + (dir / "set").string() + ", which holds");
  expect_refused(dir / "set.tar.gz", "it lacks data_batch_4");
  expect_refused(dir / "set/data_batch_1", "it is one batch; give the folder");
}

TEST_F(Cifar, RefusesABatchOfAWrongLength) {
  const std::string binary = cifar_batch(Edition::binary, 10, {1, 2});
  const std::string python = cifar_batch(Edition::python, 10, {1, 2});
  expect_batch_refused("", "it has 0 bytes, but its 2 images take 6146");
  expect_batch_refused(binary.substr(0, 3073), "it has 3073 bytes");
  expect_batch_refused(binary + "x", "it has 6147 bytes");
  expect_batch_refused(python.substr(0, 4000), "it is cut short");
  expect_batch_refused(python + std::string(50'000, ' '), "it has 56");
  expect_batch_refused(cifar_batch(Edition::python, 10, {1}), "its images are uint8 [1, 3072], but must be");
  expect_batch_refused(python.substr(0, python.size() - 8) + "eu.",
                       "its labels are int64 [1], but must be 2");
}

TEST_F(Cifar, SaysWhatElseIsWrongWithABatch) {
  expect_batch_refused("<!DOCTYPE html>", "it is an HTML page");
  expect_batch_refused("version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer");
  expect_batch_refused(cifar_batch(Edition::binary, 10, {1, 10}), "image 1 has the label 10");
  expect_batch_refused(cifar_batch(Edition::python, 10, {-1, 1}), "image 0 has the label -1");
  expect_batch_refused(cifar_batch(Edition::python, 100, {1, 2}), "its pickle has no entry 'labels'");
  expect_batch_refused(
      "\x80\x02"
      "cos\ngetcwd\n)R.",
      "its pickle has no entry 'labels'");
}

TEST_F(Cifar, RefusesAnArchiveThatIsCutOrAnErrorPage) {
  const std::string packed = gzip(tar(cifar_files(Edition::binary, 10)));
  for (const size_t length : {packed.size() / 2, packed.size() - 1}) {
    write_file(dir / "cifar-10-binary.tar.gz", packed.substr(0, length));
    expect_refused(dir.path(), "cut short");
  }
  write_file(dir / "cifar-10-binary.tar.gz", "<html>");
  expect_refused(dir.path(), "it is an HTML page");
}

TEST_F(Cifar, ListsWhatWasSoughtAndWhatIsThere) {
  write_files(dir.path(), {{"train/cat/1.png", ""}, {"test/cat/1.png", ""}});
  expect_refused(dir.path(), "found nothing in " + dir.path().string() + ": it holds test, train");
  expect_refused(dir.path(),
                 "data_batch_5[.bin], itself or under cifar-10-batches-bin or cifar-10-batches-py");
  expect_error([&] { Cifar100(dir.path(), Split::test); }, "cifar-100-python.tar.gz");
  expect_refused("", "the path is empty");
}

TEST_F(Cifar, ChangedBytesGiveASetOrAnError) {
  for (const Edition edition : {Edition::binary, Edition::python}) {
    const auto read = [&](const std::string& bytes) {
      write_files(dir.path(), {{"test_batch", bytes}});
      EXPECT_LT(Cifar10(dir.path(), Split::test).targets().item<int64_t>(), 10);
    };
    EXPECT_GE(count_refused_mutations(cifar_batch(edition, 10, {7}), read), 100);
  }
}

TEST(CifarAtFullSize, ABatchHasTenThousandImages) {
  const TempDir dir;
  write_file(dir / "test_batch.bin", "");
  fs::resize_file(dir / "test_batch.bin", 30'730'000);
  EXPECT_EQ(Cifar10(dir.path(), Split::test).size(), 10'000);
  fs::resize_file(dir / "test_batch.bin", 30'730'000 - 3073);
  expect_error([&] { Cifar10(dir.path(), Split::test); }, "its 10000 images take 30730000");
}

}  // namespace
}  // namespace wick::test
