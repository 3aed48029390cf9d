// TIFF, HEIC and AVIF, which a build may lack; masks; and huge photos.
#include <gmock/gmock.h>

#include <random>

#include "tests/data/images/samples.h"
#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "wick/data/image_folder.h"
#include "wick/data/images/decode.h"
#include "wick/data/loader.h"
#include "wick/data/read_mask.h"
#include "wick/data/write_image.h"
#include "wick/ops/binary.h"
#include "wick/ops/unary.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

using data::read_image;

struct MoreFormats : testing::Test {
  std::filesystem::path file_of(std::string_view bytes) const {
    std::filesystem::remove(dir / "a");
    write_file(dir / "a", bytes);
    return dir / "a";
  }
  std::filesystem::path case_file(const std::string& name) const { return file_of(recorded_file(name)); }

  /// The files of each format that this build reads.
  static std::vector<std::string> readable_cases() {
    std::vector<std::string> names;
    if (WICK_HAS_TIFF) names = cases_under("more_images/tiff");
    if (WICK_HAS_HEIF) std::ranges::copy(cases_under("more_images/heif"), std::back_inserter(names));
    return names;
  }

  TempDir dir;
};

TEST_F(MoreFormats, TiffHasPillowsPixelsOrSaysWhatToInstall) {
  for (const std::string& name : cases_under("more_images/tiff")) {
    SCOPED_TRACE(name);
    offer_seed("image", recorded_file(name));
    if (WICK_HAS_TIFF) {
      expect_same(read_image(case_file(name)), fixture(name).at("expected"));
    } else {
      expect_error([&] { read_image(case_file(name)); }, "install libtiff-dev");
    }
  }
}

// Each decoder rounds its colour conversion, and fills in subsampled colours, in its own way.
TEST_F(MoreFormats, HeicAndAvifAreCloseToPillowsPixelsOrSayWhatToInstall) {
  for (const auto& [group, most] : {std::pair("full", 1), std::pair("subsampled", 4)}) {
    for (const std::string& name : cases_under(std::string("more_images/heif/") + group)) {
      SCOPED_TRACE(name);
      if (!WICK_HAS_HEIF) {
        expect_error([&] { read_image(case_file(name)); }, "install libheif-dev");
        continue;
      }
      const Tensor expected = fixture(name).at("expected").to(DType::float32);
      const Tensor pixels = read_image(case_file(name)).to(DType::float32);
      ASSERT_EQ(pixels.shape(), expected.shape());
      EXPECT_LE(abs(pixels - expected).max().item(), most);
    }
  }
}

TEST_F(MoreFormats, AFolderListsThemByContentAndTurnsEachOnce) {
  std::vector<std::string> names = readable_cases();
  names.emplace_back("images/kinds/jpeg/plain");
  for (size_t i = 0; i < names.size(); ++i)
    write_file(dir / "set/cat" / std::to_string(100 + i), recorded_file(names[i]));
  for (const bool turns : {true, false}) {
    const data::ImageFolder folder(dir / "set",
                                   {.transform = data::Compose({}), .apply_exif_orientation = turns});
    ASSERT_EQ(folder.size(), std::ssize(names));
    for (int64_t i = 0; i < folder.size(); ++i) expect_same(folder.get(i)[0], read_image(folder.path(i)));
  }
}

#if WICK_HAS_TIFF
TEST_F(MoreFormats, ATiffThatIsNoPictureIsRefusedWithTheCause) {
  const std::map<std::string, std::string> causes{{"floats", "32-bit floating-point samples"},
                                                  {"signed", "16-bit signed samples"},
                                                  {"bands", "a TIFF of 5 bands"},
                                                  {"preview", "a camera's raw file"},
                                                  {"lab", "the colour space 8"},
                                                  {"dark", "reach only 4095"}};
  for (const std::string& name : cases_under("more_images/refused")) {
    const std::filesystem::path path = case_file(name);
    expect_error([&] { read_image(path); }, causes.at(name.substr(name.rfind('/') + 1)));
  }
  write_file(dir / "set/cells/a.tif", recorded_file("more_images/refused/dark"));
  const data::ImageFolder folder(dir / "set", {.transform = data::Compose({})});
  EXPECT_THAT(first_row(folder.get(0)[0]), testing::ElementsAre(0, 128, 255));
}
#endif

#if WICK_HAS_TIFF || WICK_HAS_HEIF
TEST_F(MoreFormats, ACutFileIsRefusedByTheQuickCheckTooUnlessItsPixelsAreWhole) {
  int refused = 0;
  for (const std::string& name : readable_cases()) {
    const std::filesystem::path path = case_file(name);
    const Tensor whole = read_image(path);
    for (size_t length = file_size(path) - 1; length > 40; length -= 1 + length % 37) {
      SCOPED_TRACE(name + " cut to " + std::to_string(length));
      resize_file(path, length);
      try {
        data::ImageFile file("check", path);
        data::check_image(file);
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("it is cut short"));
        ++refused;
        continue;
      }
      expect_same(read_image(path), whole);
    }
  }
  EXPECT_GT(refused, 100);
}
#endif

#if WICK_HAS_TIFF
TEST_F(MoreFormats, ChangedBytesOfATiffGiveAnImageOrAnErrorThatNamesIt) {
  std::mt19937 random(0);
  int refused = 0;
  for (const std::string& name : cases_under("more_images/tiff")) {
    for (int round = 0; round < 100; ++round) {
      std::string bytes = recorded_file(name);
      for (int i = 0; i <= round % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
      try {
        data::ImageFile file("test", file_of(bytes));
        const data::ImageHeader header = data::read_image_header(file);
        if (header.height * header.width < 1 << 20) data::decode_image(file);
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("/a: it ")) << name;
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 300);
}
#endif

TEST_F(MoreFormats, AMaskHasTheLabelsThatItsFileStores) {
  for (const std::string& name : cases_under("more_images/masks")) {
    SCOPED_TRACE(name);
    if (!WICK_HAS_TIFF && name.find("/tiff") != std::string::npos) continue;
    const Tensor mask = data::read_mask(case_file(name));
    EXPECT_EQ(mask.dtype(), DType::int64);
    expect_same(mask, fixture(name).at("expected"));
  }
  expect_same(data::read_mask(file_of(deep_png({0, 3, 300}))), tensor({0, 3, 300}).unsqueeze(0));
  expect_error([&] { data::read_mask(case_file("images/kinds/png/rgb8")); }, "it holds colours");
  expect_error([&] { data::read_mask(case_file("images/kinds/jpeg/grey")); }, "a mask must be a PNG or TIFF");
  const std::string whole = recorded_file("more_images/masks/grey16");
  expect_error([&] { data::read_mask(file_of(whole.substr(0, whole.size() - 30))); }, "it is cut short");
}

TEST_F(MoreFormats, WorkersTakeTurnsWithPhotosOf200Megapixels) {
  constexpr int64_t height = 12'240;
  constexpr int64_t width = 16'320;
  data::write_image(full({height, width}, 51, {.dtype = DType::uint8}), dir / "photo.jpg");
  for (const char* name : {"a.jpg", "b.jpg", "c.jpg"})
    write_file(dir / "set/cat" / name, read_file(dir / "photo.jpg"));
  const data::ImageFolder photos(dir / "set",
                                 {.transform = data::Compose({data::CenterCrop(4), data::ToTensor()})});

  reset_peak_memory_stats();
  const int64_t before = memory_stats().allocated;
  int batches = 0;
  for (const data::Batch& batch : data::Loader(photos, {.batch_size = 1, .num_workers = 3})) {
    expect_close(batch[0], full({1, 3, 4, 4}, 0.2));
    ++batches;
  }
  EXPECT_EQ(batches, 3);
  EXPECT_LT(memory_stats().peak_allocated - before, 4 * height * width);
  empty_cache();
}

}  // namespace
}  // namespace wick::test
