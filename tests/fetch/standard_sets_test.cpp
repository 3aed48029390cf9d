#include <gmock/gmock.h>

#include <future>

#include "tests/data/idx_bytes.h"
#include "tests/data/sets/set_files.h"
#include "tests/fetch/checksum.h"
#include "tests/fetch/web_server.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/cifar.h"
#include "wick/data/mnist.h"

namespace wick::test {
namespace {

using data::Split;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

/// A mirror with small stand-ins for the real files. MNIST's labels are 1, and Fashion-MNIST's are 2.
struct StandardSets : testing::Test {
  StandardSets() {
    testing::internal::CaptureStderr();
    char label = 1;
    for (data::StandardSet* set : {&sets.mnist, &sets.fashion_mnist}) {
      for (size_t i = 0; i < 4; i += 2) {
        publish(set->files[i], gzip(idx_bytes({1, 28, 28}, std::string(784, 0))));
        publish(set->files[i + 1], gzip(idx_bytes({1}, {label})));
      }
      ++label;
    }
    Files ten = under("cifar-10-batches-py", cifar_files(Edition::python, 10));
    ten["cifar-10-batches-py/batches.meta"] = ten["../escaped"] = "";
    publish(sets.cifar10.files[0], gzip(tar(ten)));
    publish(sets.cifar100.files[0], gzip(tar(under("cifar-100-python", cifar_files(Edition::python, 100)))));
    for (data::StandardSet* set : {&sets.mnist, &sets.fashion_mnist, &sets.cifar10, &sets.cifar100})
      set->mirrors = {server.url("/gone/"), server.url("/MNIST/raw/")};
  }
  ~StandardSets() override { testing::internal::GetCapturedStderr(); }

  void publish(data::RemoteFile& file, const std::string& bytes) {
    file.md5 = hex_digest("md5", bytes);
    pages["/" + file.path.string()] = bytes;
  }

  template <class Set>
  int64_t test_label() const {
    return Set(root, Split::test, {.download = true}).targets().template item<int64_t>();
  }

  SmallStandardSets small;
  data::StandardSets& sets = data::standard_sets();
  Files pages;
  WebServer server{[this](const WebRequest& asked) {
    return pages.contains(asked.target) ? WebAnswer{.body = pages[asked.target]} : WebAnswer{.status = 404};
  }};
  Variable mirror{"WICK_DATA_MIRROR", server.url("/")};
  TempDir dir;
  std::filesystem::path root = dir / "data";
};

TEST_F(StandardSets, DownloadOnceIntoTorchvisionsFolders) {
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(test_label<data::FashionMnist>(), 2);
    EXPECT_EQ(test_label<data::Mnist>(), 1);
    EXPECT_EQ(test_label<data::Cifar10>(), 7);
    EXPECT_EQ(test_label<data::Cifar100>(), 7);
    EXPECT_THAT(server.requests(), SizeIs(10));
  }
  EXPECT_THAT(names_in(dir.path()), ElementsAre("data"));
  EXPECT_THAT(names_in(root),
              ElementsAre("FashionMNIST", "MNIST", "cifar-10-batches-py", "cifar-10-python.tar.gz",
                          "cifar-100-python", "cifar-100-python.tar.gz"));
  EXPECT_THAT(names_in(root / "MNIST/raw"), SizeIs(8));
  EXPECT_EQ(read_file(root / "MNIST/raw/train-labels-idx1-ubyte"), idx_bytes({1}, {1}));
  EXPECT_THAT(names_in(root / "cifar-10-batches-py"),
              testing::AllOf(SizeIs(7), testing::Contains("batches.meta")));
}

TEST_F(StandardSets, TakeTheCataloguesMirrorsUnlessOneIsNamed) {
  {
    const Variable wrong("WICK_DATA_MIRROR", server.url("/wrong"));
    expect_error([&] { test_label<data::Mnist>(); },
                 "/wrong/MNIST/raw/train-images-idx3-ubyte.gz: the server");
    EXPECT_THAT(server.requests(), SizeIs(1));
  }
  const Variable none("WICK_DATA_MIRROR");
  EXPECT_EQ(test_label<data::Mnist>(), 1);
}

TEST_F(StandardSets, DownloadNothingUnaskedNorInPlaceOfTheUsersOwnFiles) {
  expect_error([&] { data::Cifar10(root, Split::test); }, "The option `download` fetches the set");
  write_files(root / "cifar-10-batches-bin", cifar_files(Edition::binary, 10));
  EXPECT_EQ(test_label<data::Cifar10>(), 7);
  write_file(root / "mnist_test.csv", "1,2,3");
  expect_error([&] { test_label<data::Mnist>(); }, "mnist_test.csv: line 1, column 4");
  EXPECT_THAT(server.requests(), IsEmpty());
}

TEST_F(StandardSets, DownloadTheDigitsWhereOnlyClothesLieButNeverOverThem) {
  const Files clothes = {{"t10k-images-idx3-ubyte", idx_bytes({12, 28, 28}, std::string(12L * 784, 0))},
                         {"t10k-labels-idx1-ubyte", idx_bytes({12}, {9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5})}};
  write_files(root, clothes);
  EXPECT_EQ(test_label<data::Mnist>(), 1);
  write_files(root / "MNIST/raw", clothes);
  expect_error([&] { test_label<data::Mnist>(); }, "it holds Fashion-MNIST's clothes");
}

TEST_F(StandardSets, MendWhatABrokenDownloadLeft) {
  write_file(root / "MNIST/raw/t10k-images-idx3-ubyte.gz", "<html>503</html>");
  write_file(root / "cifar-10-python.tar.gz", pages["/cifar-10-python.tar.gz"].substr(0, 100));
  EXPECT_EQ(test_label<data::Mnist>(), 1);
  EXPECT_EQ(test_label<data::Cifar10>(), 7);
  EXPECT_THAT(server.requests(), SizeIs(5));

  std::filesystem::remove(root / "cifar-10-batches-py/test_batch");
  server.stop();
  EXPECT_EQ(test_label<data::Cifar10>(), 7);
  expect_error([&] { test_label<data::Cifar100>(); }, "is this machine offline");
}

TEST_F(StandardSets, AreDownloadedByOneOfSeveralThatAskAtOnce) {
  std::vector<std::future<int64_t>> labels(4);
  for (auto& label : labels)
    label = std::async(std::launch::async, [&] { return test_label<data::Mnist>(); });
  for (auto& label : labels) EXPECT_EQ(label.get(), 1);
  EXPECT_THAT(server.requests(), SizeIs(4));
}

}  // namespace
}  // namespace wick::test
