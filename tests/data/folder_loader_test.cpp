// Real files through the loader.
#include <gmock/gmock.h>

#include "tests/data/counting.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/image_folder.h"
#include "wick/data/subset.h"

namespace wick::test {
namespace {

using namespace data;
using testing::ElementsAre;

struct FolderLoader : testing::Test {
  FolderLoader() {
    for (const char name : {'a', 'b', 'c'}) add(name, 1);
  }

  /// One grey row, whose pixels are its name.
  void add(char name, size_t width) const {
    write_file(dir / "cat" / (name + std::string(".pgm")),
               "P5 " + std::to_string(width) + " 1 255\n" + std::string(width, name));
  }
  ImageFolder folder() const { return ImageFolder(dir.path(), {.transform = Grayscale()}); }

  TempDir dir;
};

TEST_F(FolderLoader, HasWorkersByDefaultWhoseErrorsNameTheFile) {
  Loader loader(folder(), {.batch_size = 2});
  EXPECT_GE(loader.options().num_workers, 1);
  EXPECT_THAT(epoch_of(loader), ElementsAre('a', 'b', 'c'));
  write_file(dir / "cat/c.pgm", "");
  expect_error([&] { epoch_of(loader); }, (dir / "cat/c.pgm").string());
}

TEST_F(FolderLoader, RefusesMixedSizesAtOnceUnlessTheyNeverShareABatch) {
  add('d', 2);
  for (const char* text : {"a.pgm", "d.pgm", "Resize"})
    expect_error([&] { Loader(folder(), {.batch_size = 2}); }, text);
  Loader one_by_one(folder());
  EXPECT_THAT(epoch_of(one_by_one), ElementsAre('a', 'b', 'c', 'd', 'd'));
  Loader alike(Subset(folder(), {2, 0}), {.batch_size = 2});
  EXPECT_THAT(epoch_of(alike), ElementsAre('c', 'a'));
}

TEST_F(FolderLoader, ForeseesATransformsErrorInBatchesOfOneToo) {
  add('a', 2);
  expect_error([&] { Loader(folder().with_transform(RandomCrop({1, 2}))); }, "b.pgm: RandomCrop");
}

}  // namespace
}  // namespace wick::test
