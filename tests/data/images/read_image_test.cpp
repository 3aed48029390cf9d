#include "wick/data/read_image.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <random>

#include "tests/data/images/samples.h"
#include "tests/fuzz/seed.h"
#include "tests/support/expect.h"
#include "wick/data/images/decode.h"
#include "wick/data/images/exif.h"

namespace wick::test {
namespace {

using namespace std::string_literals;
using data::read_image;
using testing::ElementsAre;

constexpr data::ReadImageOptions as_stored{false, true, 65535};

class ReadImage : public testing::Test {
 protected:
  /// Whatever they are, they are named .jpg.
  std::filesystem::path file_of(std::string_view bytes) {
    // A new file is quicker to write than an old one is to empty.
    std::filesystem::remove(folder_ / "a.jpg");
    write_file(folder_ / "a.jpg", bytes);
    return folder_ / "a.jpg";
  }
  void expect_refused(std::string_view bytes, const std::string& reason,
                      std::source_location where = std::source_location::current()) {
    expect_error([&] { read_image(file_of(bytes)); }, "a.jpg: " + reason, where);
  }
  /// Undefined if the file is refused.
  static Tensor pixels_of(const std::filesystem::path& path) try {
    return read_image(path);
  } catch (const Error&) {
    return {};
  }
  static bool passes_check(const std::filesystem::path& path) try {
    data::ImageFile file("check", path);
    data::check_image(file);
    return true;
  } catch (const Error&) {
    return false;
  }

  TempDir folder_;
};

std::string patched(std::string bytes, size_t offset, const std::string& fresh) {
  return bytes.replace(offset, fresh.size(), fresh);
}

TEST_F(ReadImage, GivesPillowsPixelsForEveryKindOfFile) {
  for (const std::string& name : cases_under("images/kinds")) {
    SCOPED_TRACE(name);
    offer_seed("image", recorded_file(name));
    const std::filesystem::path path = file_of(recorded_file(name));
    EXPECT_EQ(read_image(path).dtype(), DType::uint8);
    expect_same(read_image(path, as_stored), fixture(name).at("rgb"));
    EXPECT_TRUE(passes_check(path));
  }
}

TEST_F(ReadImage, PutsEveryKindOfTransparencyOverWhite) {
  int blended = 0;
  for (const std::string& name : cases_under("images/kinds")) {
    SCOPED_TRACE(name);
    const Tensor shown = fixture(name).at("shown");
    expect_same(read_image(file_of(recorded_file(name))), shown);
    blended += shown.to_vector<uint8_t>() != fixture(name).at("rgb").to_vector<uint8_t>() ? 1 : 0;
  }
  EXPECT_EQ(blended, 20);
}

TEST_F(ReadImage, PutsWhiteStrokesOverBlack) {
  const auto row = [&](const std::vector<int>& greys_and_alphas) {
    return first_row(read_image(file_of(deep_png(greys_and_alphas, 2))));
  };
  EXPECT_THAT(row({65535, 65535, 65535, 0x8080, 0, 0}), ElementsAre(255, 128, 0));
  EXPECT_THAT(row({65535, 0, 0, 0}), ElementsAre(255, 255));
}

TEST_F(ReadImage, Gives16BitsOneScaleOrRefuses) {
  const auto row = [&](const std::string& bytes, const data::ReadImageOptions& options = {}) {
    offer_seed("image", bytes);
    return first_row(read_image(file_of(bytes), options));
  };
  EXPECT_THAT(row(deep_png({255, 4096, 65535})), ElementsAre(0, 16, 255));
  EXPECT_THAT(row(deep_png({255, 4096, 16383})), ElementsAre(0, 16, 63));
  EXPECT_THAT(row(deep_png({0, 0})), ElementsAre(0, 0));
  expect_error([&] { row(deep_png({0, 7, 100})); }, "reach only 100 of 65535");
  expect_error([&] { row(deep_png({15, 2048, 4095})); },
               "set white_level to the white of all such images, perhaps 4095");
  expect_error([&] { row("P5 2 1 65535\n\x08\0\x0F\xFF"s); }, "reach only 4095");
  // Neither alpha nor what is transparent counts.
  expect_error([&] { row(deep_png({512, 65535, 60000, 0}, 2)); }, "reach only 512");
  expect_error([&] { row(deep_png({512, 60000}, 1, 60000)); }, "reach only 512");
  EXPECT_THAT(row(deep_png({0, 7, 255}), {.white_level = 255}), ElementsAre(0, 7, 255));
  EXPECT_THAT(row(deep_png({0, 7, 256}), {.white_level = 511}), ElementsAre(0, 3, 128));
  EXPECT_THAT(row(deep_png({512, 0, 0, 0, 1023, 0}, 3), {.white_level = 1023}), ElementsAre(128, 0));
  EXPECT_THAT(row("P5 2 1 1000\n\0\xC8\x03\xE8"s), ElementsAre(51, 255));

  EXPECT_THAT(row(deep_png({500, 1000, 1001, 65535}), {.white_level = 1000}),
              ElementsAre(127, 255, 255, 255));
  EXPECT_THAT(row("P5 2 1 65535\n\0\xC8\x0F\xFF"s, {.white_level = 1000}), ElementsAre(51, 255));
  EXPECT_THAT(row(deep_png({255, 4095}), as_stored), ElementsAre(0, 15));
  EXPECT_THAT(row("P5 2 1 4095\n\x08\0\x0F\xFF"s, as_stored), ElementsAre(128, 255));
  EXPECT_THAT(row(plain_image(100), {.white_level = 100}), ElementsAre(100, 100, 100));
  expect_error([&] { row(plain_image(1), {.white_level = 0}); }, "white_level is 0");
  expect_error([&] { row(plain_image(1), {.white_level = 65536}); }, "white_level is 65536");
}

TEST_F(ReadImage, TurnsAPhotoUpright) {
  for (const std::string& name : cases_under("images/turned")) {
    SCOPED_TRACE(name);
    offer_seed("image", recorded_file(name));
    const std::filesystem::path path = file_of(recorded_file(name));
    expect_same(read_image(path), fixture(name).at("upright"));
    expect_same(read_image(path, {.apply_exif_orientation = false}), fixture(name).at("rgb"));
  }
}

TEST(Exif, TakesADamagedBlockAsUpright) {
  const std::string block = "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0\6"s;
  EXPECT_EQ(data::exif_orientation(block), 6);
  EXPECT_EQ(data::exif_orientation(patched(block, 13, "\4").replace(18, 2, "\0\0\0\7"s)), 7);
  for (size_t length = 0; length < block.size(); ++length)
    EXPECT_EQ(data::exif_orientation(block.substr(0, length)).value_or(1), 1);
  EXPECT_EQ(data::exif_orientation(patched(block, 19, "\x09")), 1);
  EXPECT_EQ(data::exif_orientation(patched(block, 4, "\xFF\xFF\xFF\xFF")), std::nullopt);
}

TEST_F(ReadImage, LendsNoTablesFromOneJpegToTheNext) {
  read_image(file_of(recorded_file("images/kinds/jpeg/444")));
  const std::string name = "images/kinds/jpeg/without_tables";
  expect_same(read_image(file_of(recorded_file(name))), fixture(name).at("rgb"));
}

TEST_F(ReadImage, FindsTheImageBetweenLongMetadataAndALongTrailer) {
  const std::string name = "images/turned/jpeg6";
  // The comments hold what a thumbnail ends in.
  const std::string comment = "\xFF\xFE\xFF\xFF" + std::string(0xFFFF - 4, 'x') + "\xFF\xD9";
  std::string bytes = recorded_file(name);
  for (int i = 0; i < 17; ++i) bytes.insert(2, comment);
  const std::filesystem::path path = file_of(bytes + std::string(10'000, 'y'));
  EXPECT_TRUE(passes_check(path));
  expect_same(read_image(path, {.apply_exif_orientation = true}), fixture(name).at("upright"));
  EXPECT_FALSE(passes_check(file_of(bytes.substr(0, bytes.size() - 5))));
}

// A file may lose its end mark or its later frames. It may never give other pixels.
TEST_F(ReadImage, RefusesEveryCutThatLosesPixelsAndTheQuickCheckAgrees) {
  for (const std::string& name : cases_under("images/kinds")) {
    const std::filesystem::path path = file_of(recorded_file(name));
    const std::vector<uint8_t> whole = fixture(name).at("shown").to_vector<uint8_t>();
    for (size_t length = file_size(path); length-- > 0; length -= length > 40 ? length % 5 : 0) {
      resize_file(path, length);
      const Tensor pixels = pixels_of(path);
      ASSERT_TRUE(!pixels.defined() || pixels.to_vector<uint8_t>() == whole) << name << " at " << length;
      ASSERT_EQ(passes_check(path), pixels.defined()) << name << " at " << length;
    }
  }
}

TEST_F(ReadImage, SaysThatAFileIsCutOrEmpty) {
  for (const char* kind : {"jpeg/plain", "jpeg/progressive", "png/rgb8", "gif/plain", "bmp/rgb", "bmp/runs8",
                           "webp/lossy", "pnm/rgb"}) {
    const std::string bytes = recorded_file("images/kinds/"s + kind);
    expect_refused(bytes.substr(0, bytes.size() - 30), "it is cut short");
  }
  expect_refused("", "it is empty");
}

TEST_F(ReadImage, RefusesDamageInTheMiddle) {
  const std::string jpeg = recorded_file("images/kinds/jpeg/plain");
  expect_refused(jpeg.substr(0, jpeg.size() - 30) + "\xFF\xD9",
                 "it is a damaged JPEG (Corrupt JPEG data: premature");
  const std::string restarts = recorded_file("images/kinds/jpeg/restarts");
  expect_refused(patched(restarts, restarts.rfind("\xFF\xD1"), "\xFF\xD2"), "it is a damaged JPEG");
  std::string png = recorded_file("images/kinds/png/rgb8");
  png[png.size() / 2] ^= 1;
  expect_refused(png, "it is a damaged PNG");
  const std::string webp = recorded_file("images/kinds/webp/lossless");
  expect_refused(patched(webp, 25, std::string(40, '\xFF')), "it is a damaged WebP");
  const std::string gif = recorded_file("images/kinds/gif/plain");
  expect_refused(patched(gif, gif.size() - 40, std::string(30, '\xFF')), "it is a damaged GIF");
  expect_refused("P6 3 x 255\n", "it is a damaged PPM");
  expect_refused("P6 3 0 255\n", "it is damaged: it has no height");
}

TEST_F(ReadImage, NamesWhatItCannotRead) {
  const std::pair<std::string, std::string> files[] = {{"II*\0\x10\0\0\0CR"s, "a camera's raw file"},
                                                       {"\0\0\0\x0CjP  \r\n"s, "a JPEG 2000 image"},
                                                       {"\xFF\x0A\xFA", "a JPEG XL image"},
                                                       {"P3 1 1 255 0 0 0", "a PPM image in text"},
                                                       {"<?xml version='1.0'?><svg/>", "an SVG drawing"}};
  for (const auto& [bytes, name] : files)
    expect_refused(bytes, "it is " + name + ", which Wick cannot read; convert it to PNG or JPEG");
  expect_refused("\n<!DOCTYPE html><html><svg/>", "it is an HTML page");
  expect_refused("version https://git-lfs.github.com/spec/v1", "it is a Git LFS pointer");
  expect_refused("hello", "it is not a JPEG, PNG, WebP, GIF, BMP, PPM, TIFF, HEIC or AVIF image");

  const std::string jpeg = recorded_file("images/kinds/jpeg/plain");
  expect_refused(patched(jpeg, jpeg.find("\xFF\xC0") + 1, "\xC3"), "it is a lossless");
  expect_refused(patched(jpeg, jpeg.find("\xFF\xC0") + 4, "\x0C"), "it is a 12-bit JPEG");
  expect_refused(patched(recorded_file("images/kinds/bmp/rgb"), 30, "\4"),
                 "it is a BMP of 24 bits with compression 4");
}

TEST_F(ReadImage, RefusesWhatIsNotAFile) {
  expect_error([&] { read_image(folder_ / "none.jpg"); }, "none.jpg: No such file");
  expect_error([&] { read_image(folder_.path()); }, "it is a folder");
  ASSERT_EQ(mkfifo((folder_ / "pipe.jpg").c_str(), 0600), 0);
  expect_error([&] { read_image(folder_ / "pipe.jpg"); }, "it is a stream");
}

TEST_F(ReadImage, RefusesASizePastTheLimitOrPastItsFile) {
  const std::string jpeg = recorded_file("images/kinds/jpeg/plain");
  const std::string png = recorded_file("images/kinds/png/rgb8");
  const std::string gif = recorded_file("images/kinds/gif/plain");
  const auto squares = [&](char side_over_256) {
    const std::string big = {side_over_256, 0};
    const std::string little = {0, side_over_256};
    return std::vector{patched(jpeg, jpeg.find("\xFF\xC0") + 5, big + big),
                       patched(png, 18, big + "\0\0"s + big),
                       patched(gif, gif.find(",\0\0\0\0"s) + 5, little + little),
                       patched(recorded_file("images/kinds/bmp/rgb"), 18, little + "\0\0"s + little)};
  };
  for (const std::string& bytes : squares(64))
    expect_refused(
        bytes, "it is 16384 pixels high and 16384 wide, but the limit is 65535 a side and 250000000 in all");
  for (const std::string& bytes : squares(32))
    expect_refused(
        bytes, fmt::format("it is cut short: {} bytes cannot hold an image 8192 pixels high", bytes.size()));
  expect_refused(patched(png, 16, std::string(8, '\xFF')), "it is 4294967295 pixels high");
  expect_refused(patched(recorded_file("images/kinds/webp/animated"), 24, "\xFF\x3F\0\xFF\x3F\0"s),
                 "it is 16384 pixels high");
  EXPECT_EQ(read_image(file_of(plain_image(1, 1, 65535))).shape(), Shape({3, 1, 65535}));
  expect_refused(plain_image(1, 1, 65536), "it is 1 pixels high and 65536 wide");

  const std::filesystem::path path = file_of(jpeg);
  resize_file(path, data::most_image_file_bytes + 1);
  expect_error([&] { read_image(path); }, "the limit for an image is 1073741824");
}

TEST_F(ReadImage, RefusesAJpegOfEndlessScans) {
  std::string bytes = recorded_file("images/kinds/jpeg/progressive");
  const size_t first = bytes.find("\xFF\xDA");
  const std::string scan = bytes.substr(first, bytes.find("\xFF\xC4", first) - first);
  for (int i = 0; i < 500; ++i) bytes.insert(first, scan);
  expect_refused(bytes, "it has more than 500 scans");
}

TEST_F(ReadImage, ChangedBytesGiveAnErrorOrAnImageOfTheHeadersSize) {
  std::mt19937 random(0);
  int decoded = 0;
  int refused = 0;
  for (const char* group : {"images/kinds", "images/turned"}) {
    for (const std::string& name : cases_under(group)) {
      for (int round = 0; round < 30; ++round) {
        std::string bytes = recorded_file(name);
        for (int i = 0; i <= round % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
        try {
          data::ImageFile file("test", file_of(bytes));
          const data::ImageHeader header = data::read_image_header(file);
          if (header.height * header.width > 1 << 20) continue;
          ASSERT_EQ(data::decode_image(file).pixels.shape(), Shape({3, header.height, header.width})) << name;
          ++decoded;
        } catch (const Error& error) {
          ASSERT_THAT(error.what(), testing::HasSubstr("a.jpg: it ")) << name;
          ++refused;
        }
      }
    }
  }
  EXPECT_GT(decoded, 500);
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace wick::test
