#include "wick/data/mnist.h"

#include <gmock/gmock.h>

#include "tests/data/idx_bytes.h"
#include "tests/data/sets/set_files.h"
#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

using data::FashionMnist;
using data::Mnist;
using data::Split;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int pixels = 28 * 28;
constexpr const char* images_name = "train-images-idx3-ubyte";
constexpr const char* labels_name = "train-labels-idx1-ubyte";

/// Three images whose pixels count up from the first to the last, wrapping round at 256.
std::string images() {
  std::string values;
  for (int i = 0; i < 3 * pixels; ++i) values += static_cast<char>(i);
  return idx_bytes({3, 28, 28}, values);
}

std::string labels() { return idx_bytes({3}, {7, 0, 9}); }

std::vector<int64_t> all_labels(const data::ImageDataset& set) { return set.targets().to_vector<int64_t>(); }

/// A training split of black images.
Files with_labels(const std::string& values) {
  const auto count = static_cast<uint32_t>(values.size());
  return {{images_name, idx_bytes({count, 28, 28}, std::string(values.size() * pixels, 0))},
          {labels_name, idx_bytes({count}, values)}};
}

std::string npy(const std::string& type, const std::string& shape, const std::string& values) {
  std::string header = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }";
  header.resize(117, ' ');
  return std::string("\x93NUMPY\x01\0\x76\0", 10) + header + "\n" + values;
}

Files keras_arrays() {
  return {{"x_train.npy", npy("|u1", "(3, 28, 28)", images().substr(16))},
          {"y_train.npy", npy("|u1", "(3,)", {7, 0, 9})},
          {"x_test.npy", npy("|u1", "(1, 28, 28)", std::string(pixels, 0))},
          {"y_test.npy", npy("<i2", "(1,)", {4, 0})}};
}

struct MnistFolder : testing::Test {
  void write(const std::string& image_bytes, const std::string& label_bytes) const {
    write_files(dir.path(), {{images_name, image_bytes}, {labels_name, label_bytes}});
  }

  void expect_refused(const std::string& text) const {
    expect_error([&] { Mnist(dir.path(), Split::train); }, text);
  }

  void expect_images_refused(const std::string& image_bytes, const std::string& cause) const {
    write(image_bytes, labels());
    expect_refused((dir / images_name).string() + ": " + cause);
  }

  TempDir dir;
};

TEST_F(MnistFolder, YieldsPixelsOver255AndLabels) {
  write(images(), labels());
  const Mnist set(dir.path(), Split::train);
  EXPECT_EQ(set.size(), 3);
  EXPECT_EQ(set.describe(), "3 images in " + (dir / images_name).string());

  const auto [x, y] = set.get_batch(std::vector<int64_t>{2, 0});
  ASSERT_EQ(x.shape(), Shape({2, 1, 28, 28}));
  EXPECT_EQ(x.dtype(), DType::float32);
  EXPECT_EQ(y.dtype(), DType::int64);
  EXPECT_THAT(y.to_vector<int64_t>(), ElementsAre(9, 7));
  // A correctly rounded quotient, which is what PyTorch's division gives.
  std::vector<float> expected;
  for (const int sample : {2, 0}) {
    for (int p = 0; p < pixels; ++p)
      expected.push_back(static_cast<float>((sample * pixels + p) % 256 / 255.0));
  }
  EXPECT_EQ(x.to_vector<float>(), expected);

  const auto [image, label] = set.get(2);
  expect_same(image, x.select(0, 0));
  expect_same(label, full({}, 9));
  expect_error([&] { set.get(3); }, "index 3 is out of range for 3 samples");
  expect_error([&] { set.get(-1); }, "index -1");
}

TEST_F(MnistFolder, TellsTheSplitsApart) {
  write(images(), labels());
  write_file(dir / "t10k-images-idx3-ubyte", images());
  write_file(dir / "t10k-labels-idx1-ubyte", idx_bytes({3}, {1, 2, 3}));
  EXPECT_THAT(all_labels(Mnist(dir.path(), Split::train)), ElementsAre(7, 0, 9));
  EXPECT_THAT(all_labels(Mnist(dir.path(), Split::test)), ElementsAre(1, 2, 3));
}

TEST(MnistNames, EverySpellingAndFolderIsFoundPlainOrGzipped) {
  const std::vector<std::pair<std::string, std::string>> layouts = {
      {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
      {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"},
      {"train-images.idx3-ubyte", "train-labels.idx1-ubyte.gz"},
      {"TRAIN-IMAGES-IDX3-UBYTE.GZ", "Train-Labels.idx1-ubyte"},
      {"raw/train-images-idx3-ubyte", "raw/train-labels-idx1-ubyte"},
      {"mnist/train-images-idx3-ubyte", "mnist/train-labels-idx1-ubyte"},
      {"MNIST/raw/train-images-idx3-ubyte", "MNIST/raw/train-labels-idx1-ubyte"},
      {"FashionMNIST/raw/train-images-idx3-ubyte", "FashionMNIST/raw/train-labels-idx1-ubyte"},
      {"fashion-mnist/train-images-idx3-ubyte.gz", "fashion-mnist/train-labels-idx1-ubyte.gz"},
      {"train-images-idx3-ubyte/train-images.idx3-ubyte", "train-labels-idx1-ubyte/train-labels-idx1-ubyte"},
  };
  for (const auto& [image_path, label_path] : layouts) {
    for (const bool packed : {false, true}) {
      SCOPED_TRACE(image_path + (packed ? ", gzipped" : ", plain"));
      const TempDir dir;
      write_file(dir / image_path, packed ? gzip(images()) : images());
      write_file(dir / label_path, packed ? gzip(labels()) : labels());
      const Mnist set(dir.path(), Split::train);
      EXPECT_THAT(all_labels(set), ElementsAre(7, 0, 9));
      EXPECT_EQ(set.get(0)[0].to_vector<float>()[255], 1);
      EXPECT_THAT(set.describe(), HasSubstr(image_path));
    }
  }
}

TEST_F(MnistFolder, GivesEachSetOfOneRootItsOwn) {
  write_files(dir / "MNIST/raw", with_labels({1}));
  expect_error([&] { FashionMnist(dir.path(), Split::train); }, "under FashionMNIST/raw");
  write_files(dir / "FashionMNIST/raw", with_labels({2}));
  write_files(dir.path(), with_labels({3}));
  const Mnist digits(dir.path(), Split::train);
  const FashionMnist clothes(dir.path(), Split::train);
  EXPECT_THAT(all_labels(digits), ElementsAre(1));
  EXPECT_THAT(all_labels(clothes), ElementsAre(2));
  EXPECT_EQ(digits.classes().at(9), "9 - nine");
  EXPECT_EQ(clothes.classes().at(9), "Ankle boot");
}

TEST_F(MnistFolder, KnowsTheRealSetsByTheirFirstLabels) {
  write_files(dir.path(), with_labels({9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5}));
  EXPECT_EQ(Mnist(dir.path(), Split::train).classes().at(1), "Trouser");
  write_files(dir.path(), with_labels({5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5, 3}));
  expect_error([&] { FashionMnist(dir.path(), Split::train); }, "it holds MNIST's digits");
}

// The first labels of the original splits.
const std::string digit_labels = {5, 0, 4, 1, 9, 2, 1, 3, 1, 4, 3, 5};
const std::string clothes_labels = {9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9};
const std::string clothes_test_labels = {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5};

TEST(MnistOrFashion, NamesTheClothesWhereOnlyTheyLieInAnyOrder) {
  std::string row = "3";
  for (int i = 0; i < pixels; ++i) row += ",0";
  for (const Files& files :
       {under("FashionMNIST/raw", with_labels({3})), under("fashion-mnist", with_labels({3})),
        Files{{"fashion-mnist_train.csv", row}}, Files{{"fashion-mnist.npz", zip(keras_arrays())}}}) {
    const TempDir dir;
    write_files(dir.path(), files);
    EXPECT_EQ(Mnist(dir.path(), Split::train).classes().at(1), "Trouser") << files.begin()->first;
  }
}

TEST_F(MnistFolder, TakesTheSetThatIsAskedForWhereBothLie) {
  write_files(dir / "a", with_labels(clothes_labels));
  write_file(dir / "a/mnist.npz", zip(keras_arrays()));
  write_files(dir / "b/MNIST/raw", with_labels(clothes_labels));
  write_files(dir / "b", with_labels(digit_labels));
  write_files(dir / "c", with_labels(digit_labels));
  write_files(dir / "c/raw", with_labels(clothes_labels));
  EXPECT_THAT(all_labels(Mnist(dir / "a", Split::train)), ElementsAre(7, 0, 9));
  EXPECT_EQ(all_labels(Mnist(dir / "b", Split::train)).at(0), 5);
  EXPECT_EQ(all_labels(FashionMnist(dir / "c", Split::train)).at(0), 9);

  write_file(dir / "a/mnist.npz", "<html>");
  expect_error([&] { Mnist(dir / "a", Split::train); }, "mnist.npz");
}

TEST_F(MnistFolder, KnowsASetByOneOfItsImages) {
  const SmallStandardSets restored;
  // Python's zlib gives these two checksums for the second image.
  data::standard_sets().fashion_mnist.known_images = {0x1741de2b165b8008};
  write(images(), labels());
  EXPECT_EQ(Mnist(dir.path(), Split::train).classes().at(1), "Trouser");

  write(idx_bytes({12, 28, 28}, images().substr(16) + std::string(9L * pixels, 0)),
        idx_bytes({12}, digit_labels));
  expect_refused("holds Fashion-MNIST's clothes, but " + (dir / labels_name).string() +
                 " labels MNIST's digits");

  std::swap(data::standard_sets().mnist.known_images, data::standard_sets().fashion_mnist.known_images);
  write(images(), labels());
  expect_error([&] { FashionMnist(dir.path(), Split::train); }, "it holds MNIST's digits");
}

TEST_F(MnistFolder, RefusesATestSplitOfTheOtherSet) {
  write_files(dir.path(), with_labels(digit_labels));
  write_file(dir / "t10k-images-idx3-ubyte", with_labels(clothes_test_labels).at(images_name));
  write_file(dir / "t10k-labels-idx1-ubyte", with_labels(clothes_test_labels).at(labels_name));
  expect_error([&] { Mnist(dir.path(), Split::test); }, "has one split of MNIST and one of Fashion-MNIST");
}

TEST_F(MnistFolder, RefusesKerassDigitsAsClothes) {
  write_file(dir / "mnist.npz", zip(keras_arrays()));
  expect_error([&] { FashionMnist(dir / "mnist.npz", Split::train); }, "it holds MNIST's digits");
}

TEST_F(MnistFolder, ReadsKerassFolder) {
  write_file(dir / "mnist.npz", zip(keras_arrays()));
  write_files(dir / "fashion-mnist", with_labels({2}));
  for (const std::filesystem::path& path : {dir.path(), dir / "mnist.npz"}) {
    EXPECT_THAT(all_labels(Mnist(path, Split::train)), ElementsAre(7, 0, 9));
    EXPECT_THAT(all_labels(Mnist(path, Split::test)), ElementsAre(4));
    EXPECT_EQ(Mnist(path, Split::train, {.transform = {}}).get(1)[0].to_vector<uint8_t>()[1],
              (pixels + 1) % 256);
  }
  EXPECT_THAT(all_labels(FashionMnist(dir.path(), Split::train)), ElementsAre(2));
}

TEST_F(MnistFolder, SaysWhatIsWrongWithAnNpz) {
  const auto expect_array_refused = [&](const char* name, const std::string& bytes,
                                        const std::string& cause) {
    Files arrays = keras_arrays();
    arrays[name] = bytes;
    write_file(dir / "mnist.npz", zip(arrays));
    expect_refused(cause);
  };
  expect_array_refused("x_train.npy", npy("<f4", "(1, 28, 28)", std::string(4 * pixels, 0)),
                       "mnist.npz (x_train): its pixels are float32");
  expect_array_refused("y_train.npy", npy("<f4", "(3,)", std::string(12, 0)), "its labels are float32");
  expect_array_refused("y_train.npy", npy("|i1", "(3,)", "\1\xff\1"), "sample 1 has the label -1");
  expect_array_refused("y_train.npy", npy("|u1", "(1,)", "\1"), "mnist.npz (y_train) has 1 labels");
  write_file(dir / "mnist.npz", zip({{"train.csv", ""}}));
  expect_refused("it lacks the arrays x_train and y_train");
  write_file(dir / "mnist.npz", zip(keras_arrays()).substr(0, 300));
  expect_refused("cut short");
}

TEST_F(MnistFolder, NeverTakesTheSplitsFromDifferentSets) {
  write_file(dir / "MNIST/raw" / images_name, images());
  write_file(dir / "FashionMNIST/raw/t10k-images-idx3-ubyte", images());
  write_file(dir / "FashionMNIST/raw/t10k-labels-idx1-ubyte", labels());
  expect_error([&] { Mnist(dir.path(), Split::test); },
               "t10k-images-idx3-ubyte[.gz] is missing from " + (dir / "MNIST/raw").string());
}

TEST_F(MnistFolder, ListsWhatWasSoughtAndWhatIsThere) {
  expect_error([&] { Mnist(dir / "absent", Split::train); }, "No such file or directory");
  expect_refused("it is empty");
  for (char name = 'a'; name <= 'l'; ++name) write_file(dir / std::string(1, name), "");
  expect_refused("found nothing in " + dir.path().string());
  expect_refused(
      "train-images-idx3-ubyte[.gz] and train-labels-idx1-ubyte[.gz], or mnist.npz, or [mnist_]train.csv");
  expect_refused("it holds a, b, c, d, e, f, g, h, i, j, and 2 more");
  write_file(dir / images_name, images());
  expect_refused("train-labels-idx1-ubyte[.gz] is missing");
}

TEST_F(MnistFolder, SaysWhatAWrongFileIs) {
  expect_images_refused("<!DOCTYPE html>\n<title>403 Forbidden</title>", "it is an HTML page");
  expect_images_refused("version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer");
  expect_images_refused("", "it is empty");
  expect_images_refused(gzip("label,pixel0,pixel1"), "it is not an IDX file");
  expect_images_refused(images().replace(2, 1, "\x0d"), "its elements have the IDX type 13");
  expect_images_refused(labels(), "it holds [3], but images must be [N, 28, 28]");
  expect_images_refused(idx_bytes({3, 2, 2}, std::string(12, 0)), "it holds [3, 2, 2]");
  expect_images_refused(idx_bytes({0, 28, 28}, ""), "it holds [0, 28, 28]");
  write(images(), images());
  expect_refused("labels must be [N]");
}

TEST_F(MnistFolder, RefusesCutAndDamagedFiles) {
  const std::string packed = gzip(images());
  expect_images_refused(images().substr(0, 10), "it is cut short inside its header");
  expect_images_refused(images().substr(0, images().size() - 1), "it is cut short of the [3, 28, 28] bytes");
  expect_images_refused(gzip(images().substr(0, 1000)), "it is cut short of the [3, 28, 28] bytes");
  expect_images_refused(images() + "x", "it holds more than");
  for (size_t length = 2; length < packed.size(); ++length) {
    expect_images_refused(packed.substr(0, length), "its gzip stream is cut short");
  }
  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1;  // In the checksum.
  expect_images_refused(damaged, "its gzip stream is damaged");
}

TEST_F(MnistFolder, RefusesAHeaderThatClaimsTooMuch) {
  expect_images_refused(idx_bytes({UINT32_MAX, UINT32_MAX, UINT32_MAX}, ""),
                        "its header claims more than the limit");
  expect_images_refused(gzip(idx_bytes({10'000'000, 28, 28}, "")), "it is cut short");
}

TEST_F(MnistFolder, RefusesLabelsThatDoNotFit) {
  write(images(), idx_bytes({2}, {1, 2}));
  expect_refused("has 3 images, but " + (dir / labels_name).string() + " has 2 labels");
  write(images(), idx_bytes({3}, {1, 10, 2}));
  expect_refused("sample 1 has the label 10");
}

TEST_F(MnistFolder, ChangedBytesGiveASetOrAnError) {
  const auto read = [&](const std::string& bytes) {
    write(bytes, labels());
    EXPECT_EQ(Mnist(dir.path(), Split::train).size(), 3);
  };
  for (const std::string& bytes : {images(), gzip(images())}) {
    EXPECT_GE(count_refused_mutations(bytes, read), 100);
    offer_seed("idx", bytes);
  }
  offer_seed("idx", labels());
}

}  // namespace
}  // namespace wick::test
