#include "wick/data/write_image.h"

#include "tests/support/files.h"
#include "tests/support/suite.h"
#include "wick/data/read_image.h"
#include "wick/ops/binary.h"
#include "wick/ops/unary.h"

namespace wick::test {
namespace {

Tensor noise(const Shape& shape) { return ((pattern(shape, 1) + 2) * 64).to(DType::uint8); }

WICK_TARGET_SUITE(WrittenImage);

TEST_P(WrittenImage, AsPngKeepsEveryValue) {
  const TempDir folder;
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{1, 9, 3}, Shape{6, 11}, Shape{1, 1}}) {
    for (const Layout layout : layouts) {
      const Tensor image = noise(shape);
      data::write_image(laid_out(target().place(image), layout), folder / "image.png");
      expect_same(data::read_image(folder / "image.png"), image.expand({3, shape[-2], shape[-1]}));
    }
  }
  // A mask is stored as 8-bit grey, which is how other programs then read it.
  EXPECT_EQ(read_file(folder / "image.png").substr(24, 2), std::string("\x08\x00", 2));
}

TEST(WriteImage, AJpegIsCloserAtAHigherQuality) {
  const TempDir folder;
  const auto error_at = [&](const Tensor& image, int64_t quality) {
    data::write_image(image, folder / "photo.JPG", {.quality = quality});
    return abs(data::read_image(folder / "photo.JPG").to(DType::float32) - image).mean().item();
  };
  EXPECT_LT(error_at(noise({99, 101}), 100), 0.5);
  EXPECT_GT(error_at(noise({99, 101}), 20), 5);
  EXPECT_LT(error_at(tensor({200, 90, 30}, {DType::uint8}).reshape({3, 1, 1}).expand({3, 9, 17}), 95), 2);
}

TEST(WriteImage, AFailureLeavesTheOldFile) {
  const TempDir folder;
  write_file(folder / "a.png", "old");
  write_file(folder / "b.jpg", "old");
  expect_error([&] { data::write_image(noise({1, 70'000}), folder / "b.jpg"); }, "libjpeg reports");
  {
    const FullDisk full(100);
    expect_error([&] { data::write_image(noise({64, 64}), folder / "a.png"); }, "a.png");
  }
  EXPECT_EQ(names_in(folder.path()), (std::vector<std::string>{"a.png", "b.jpg"}));
  EXPECT_EQ(read_file(folder / "a.png") + read_file(folder / "b.jpg"), "oldold");
}

TEST(WriteImage, RefusesWhatItCannotSave) {
  const TempDir folder;
  const auto refused = [&](const Tensor& image, const char* name, const char* text) {
    expect_error([&] { data::write_image(image, folder / name); }, text);
  };
  refused(zeros({2, 2}), "a.png", "is float32, but uint8 is expected");
  refused(noise({4, 5, 3}), "a.png", "image is [4, 5, 3], but [3, H, W], [1, H, W] or [H, W]");
  refused(noise({0, 5}), "a.png", "image is [0, 5]");
  refused(noise({2, 2}), "a.bmp", "must end in .png, .jpg or .jpeg");
  expect_error([&] { data::write_image(noise({2, 2}), folder / "a.jpg", {.quality = 0}); }, "quality is 0");
  EXPECT_TRUE(names_in(folder.path()).empty());
}

}  // namespace
}  // namespace wick::test
