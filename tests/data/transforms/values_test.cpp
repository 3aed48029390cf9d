// Each transform's pixels and text against torchvision's, and what it refuses.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "tests/data/transforms/images.h"
#include "tests/support/expect.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/tensor/memory.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace data;

const std::pair<std::string, PaddingMode> modes[] = {{"constant", PaddingMode::constant},
                                                     {"edge", PaddingMode::edge},
                                                     {"reflect", PaddingMode::reflect},
                                                     {"symmetric", PaddingMode::symmetric}};

using Change = std::function<Tensor(const Tensor&)>;
enum class Floats : uint8_t { exact, close };

/// Bytes must always match exactly.
void expect_both(const Change& change, const Tensor& image, const StateDict& expected, Floats floats) {
  const Tensor bytes = change(image);
  EXPECT_EQ(bytes.dtype(), DType::uint8);
  expect_same(bytes, expected.at("bytes"));
  const Tensor result = change(floats_of(image));
  EXPECT_EQ(result.dtype(), DType::float32);
  EXPECT_EQ(difference(result, expected.at("floats"), floats == Floats::exact ? 0 : 1e-6), "");
}

void for_each_case(const std::string& group, const std::function<void(const StateDict&)>& body) {
  for (const std::string& name : cases_under(group)) {
    SCOPED_TRACE(name);
    body(fixture(name));
  }
}

Size2d size_of(const Tensor& image) { return {image.size(1), image.size(2)}; }

TEST(Transforms, PadInEveryMode) {
  ASSERT_EQ(cases_under("transforms/pad").size(), std::size(modes));
  ASSERT_EQ(cases_under("transforms/wide_pad").size(), std::size(modes));
  for (const auto& [name, mode] : modes) {
    SCOPED_TRACE(name);
    expect_both(Pad({3, 2}, {.fill = 7.5, .padding_mode = mode}), noise({3, 5, 6}),
                fixture("transforms/pad/" + name), Floats::exact);
    expect_same(Pad({9, 7}, {.padding_mode = mode})(noise({1, 3, 4})),
                fixture("transforms/wide_pad/" + name).at("bytes"));
  }
  expect_same(Pad(2, {.padding_mode = PaddingMode::reflect})(full({1, 1, 1}, 3.0)), full({1, 5, 5}, 3.0));
}

TEST(Transforms, RandomCropTakesEveryWindowOfThePaddedImage) {
  ASSERT_EQ(cases_under("transforms/before_crop").size(), std::size(modes));
  const Tensor image = noise({3, 5, 6});
  for (const auto& [name, mode] : modes) {
    const Tensor padded = fixture("transforms/before_crop/" + name).at("bytes");
    std::set<std::vector<uint8_t>> windows;
    for (int64_t top = 0; top + 9 <= padded.size(1); ++top) {
      for (int64_t left = 0; left + 11 <= padded.size(2); ++left)
        windows.insert(padded.slice(1, top, top + 9).slice(2, left, left + 11).to_vector<uint8_t>());
    }
    const RandomCrop crop({9, 11},
                          {.padding = {2, 1}, .pad_if_needed = true, .fill = 9, .padding_mode = mode});
    manual_seed(0);
    std::set<std::vector<uint8_t>> crops;
    for (int i = 0; i < 100; ++i) crops.insert(crop(image).to_vector<uint8_t>());
    EXPECT_EQ(windows.size(), 6);
    EXPECT_TRUE(crops == windows) << name;
  }
}

TEST(Transforms, CenterCropRoundsAndPadsAsTorchvision) {
  for_each_case("transforms/center_crop", [](const StateDict& expected) {
    expect_both(CenterCrop(size_of(expected.at("bytes"))), noise({3, 5, 6}), expected, Floats::exact);
  });
}

TEST(Transforms, Flip) {
  for_each_case("transforms/flip", [](const StateDict& expected) {
    expect_both(RandomHorizontalFlip(1), noise(expected.at("bytes").shape()), expected, Floats::exact);
  });
  expect_same(RandomHorizontalFlip(0)(noise({3, 4, 5})), noise({3, 4, 5}));
}

TEST(Transforms, ResizeGivesPillowsBytesAndPyTorchsFloats) {
  for_each_case("transforms/resize", [](const StateDict& expected) {
    const auto settings = expected.at("settings").to_vector<int64_t>();
    const Resize resize(size_of(expected.at("bytes")),
                        {.interpolation = static_cast<InterpolationMode>(settings[3])});
    expect_both(resize, noise({settings[0], settings[1], settings[2]}), expected, Floats::close);
  });
}

TEST(Transforms, ResizeWithOneNumberSetsTheShorterSide) {
  for_each_case("transforms/shorter_side", [](const StateDict& expected) {
    expect_both(Resize(6), noise(Shape(expected.at("settings").to_vector<int64_t>())), expected,
                Floats::close);
  });
  EXPECT_EQ(Resize({6, 6})(noise({1, 10, 17})).shape(), Shape({1, 6, 6}));
}

TEST(Transforms, OtherChannelCountsAreTreatedChannelByChannel) {
  const Compose transform(
      {Pad(1, {.padding_mode = PaddingMode::edge}), RandomHorizontalFlip(1), Resize({5, 40})});
  for (const int64_t channels : {2, 4, 5}) {
    const Tensor image = noise({channels, 9, 11});
    for (int64_t c = 0; c < channels; ++c)
      expect_same(transform(image).slice(0, c, c + 1), transform(image.slice(0, c, c + 1)));
  }
}

TEST(Transforms, Grayscale) {
  const Tensor image = fixture("transforms/colours").at("image");
  for_each_case("transforms/grey", [&](const StateDict& expected) {
    const Grayscale grey(expected.at("bytes").size(0));
    expect_both(grey, image, expected, Floats::exact);
    expect_same(grey(Grayscale()(image)), expected.at("bytes"));
  });
}

TEST(Transforms, ColourAdjustments) {
  const Tensor image = fixture("transforms/colours").at("image");
  for_each_case("transforms/adjust", [&](const StateDict& expected) {
    const Tensor settings = expected.at("settings");
    const auto whole = settings.to_vector<int64_t>();
    const Adjustment adjustment{static_cast<ColorProperty>(whole[1]), settings.to_vector<float>()[2]};
    expect_both([&](const Tensor& x) { return adjust(with_dense_rows(x), adjustment); },
                image.slice(0, 0, whole[0]), expected, Floats::close);
  });
}

TEST(Transforms, ToTensorAndNormalizeMatchToTheLastBit) {
  const StateDict expected = fixture("transforms/levels");
  const Tensor floats = ToTensor()(arange(256).to(DType::uint8).expand({3, 1, 256}));
  expect_same(floats, expected.at("floats"));
  expect_same(imagenet_normalize(floats), expected.at("each"));
  expect_same(Normalize({0.1}, {0.3})(floats), expected.at("all"));
  expect_same(Normalize({0.1, 0.1, 0.1}, {0.3})(floats), expected.at("all"));
}

TEST(Transforms, TheValidationPipelineMatchesToTheLastBit) {
  const Compose transform(
      {Compose({Resize(16), CenterCrop(14)}), Transform(), ToTensor(), imagenet_normalize});
  expect_same(transform(noise({3, 45, 61})), fixture("transforms/validation").at("floats"));
}

TEST(Transforms, TakeAnyStridesAndLeaveTheImageAlone) {
  const Lambda spoil([](const Tensor& x) { return x.mul_(2); });
  const std::vector<Transform> transforms = {
      Pad(2),     RandomHorizontalFlip(1),         Resize(4), Grayscale(3), ColorJitter({0.4, 0.4, 0.4, 0.1}),
      ToTensor(), Compose({CenterCrop(3), spoil}), spoil};
  const Tensor hwc = noise({12, 14, 3}).permute({2, 0, 1});
  for (const Tensor& image : {hwc, hwc.slice(1, 1, 12, 2).slice(2, 3, 9), hwc.slice(2, 0, 14, 2),
                              hwc.transpose(1, 2), hwc.slice(1, 0, 1).expand({3, 5, 14})}) {
    const Tensor before = image.contiguous().clone();
    for (const Transform& transform : transforms) {
      SCOPED_TRACE(to_string(transform));
      manual_seed(1);
      const Tensor result = transform(image);
      manual_seed(1);
      expect_same(result, transform(before));
      expect_same(image, before);
    }
  }
}

TEST(Transforms, PrintAsTorchvision) {
  const std::vector<Transform> transforms = {Pad(4),
                                             Pad({2, 1}, {.fill = 0.5, .padding_mode = PaddingMode::reflect}),
                                             RandomCrop(32),
                                             RandomCrop({8, 9}, {.padding = 4}),
                                             CenterCrop(224),
                                             RandomHorizontalFlip(),
                                             Resize(256),
                                             Resize({224, 224}, {InterpolationMode::bicubic}),
                                             RandomResizedCrop(224),
                                             ColorJitter({.brightness = 0.4, .saturation = 2, .hue = 0.1}),
                                             Grayscale(),
                                             ToTensor(),
                                             Normalize({0.5}, {1}),
                                             Lambda([](const Tensor& x) { return x; })};
  std::string lines;
  for (const Transform& transform : transforms) lines += (lines.empty() ? "" : "\n") + to_string(transform);
  const auto bytes = fixture("transforms/printed").at("text").to_vector<uint8_t>();
  std::string expected(bytes.begin(), bytes.end());
  // From these two, the settings could not be recovered.
  for (const auto& [theirs, ours] : {std::pair<std::string, std::string>{"1.3333", "1.3333333333333333"},
                                     {"(0.6, 1.4), contrast=None, saturation=(0.0, 3.0), hue=(-0.1, 0.1)",
                                      "0.4, contrast=0.0, saturation=2.0, hue=0.1"}})
    expected.replace(expected.find(theirs), theirs.size(), ours);
  EXPECT_EQ(lines, expected);
  EXPECT_EQ(to_string(Compose({Grayscale(), ToTensor()})),
            "Compose(Grayscale(num_output_channels=1), ToTensor())");
  EXPECT_EQ(to_string(Transform()), "Compose()");
}

TEST(Transforms, PrintEverySettingExactly) {
  // The digits are those of Python's repr.
  const double third = 1.0 / 3;
  const std::vector<std::pair<Transform, std::string>> cases = {
      {Pad({2, 1}, {third, PaddingMode::edge}),
       "Pad(padding=(2, 1), fill=0.3333333333333333, padding_mode=edge)"},
      {RandomCrop({3, 4}, {{2, 0}, true, third, PaddingMode::symmetric}),
       "RandomCrop(size=(3, 4), padding=(2, 0), pad_if_needed=True, fill=0.3333333333333333, "
       "padding_mode=symmetric)"},
      {CenterCrop({3, 4}), "CenterCrop(size=(3, 4))"},
      {RandomHorizontalFlip(third), "RandomHorizontalFlip(p=0.3333333333333333)"},
      {Resize({3, 4}, {InterpolationMode::nearest}),
       "Resize(size=(3, 4), interpolation=nearest, max_size=None, antialias=True)"},
      {RandomResizedCrop({3, 4}, {{1e-7, third}, {0.1 + 0.2, 2}, InterpolationMode::bicubic}),
       "RandomResizedCrop(size=(3, 4), scale=(1e-07, 0.3333333333333333), ratio=(0.30000000000000004, 2.0), "
       "interpolation=bicubic, antialias=True)"},
      {ColorJitter({1e-20, third, 2, 0.25}),
       "ColorJitter(brightness=1e-20, contrast=0.3333333333333333, saturation=2.0, hue=0.25)"},
      {Grayscale(3), "Grayscale(num_output_channels=3)"},
      {Normalize({third, -1e20}, {0.1 + 0.2}),
       "Normalize(mean=[0.3333333333333333, -1e+20], std=[0.30000000000000004])"}};
  for (const auto& [transform, text] : cases) EXPECT_EQ(to_string(transform), text);
}

TEST(Transforms, RefuseBadArguments) {
  expect_error([] { Pad(-1); }, "Pad: padding is [-1, -1], but values from 0 to 65536");
  expect_error([] { Pad(1, {.fill = NAN}); }, "Pad: fill is nan");
  expect_error([] { RandomCrop({4, 0}); }, "RandomCrop: size is [4, 0]");
  expect_error([] { RandomCrop(4, {.padding = -2}); }, "RandomCrop: padding is [-2, -2]");
  expect_error([] { CenterCrop(65537); }, "CenterCrop: size is [65537, 65537]");
  expect_error([] { RandomHorizontalFlip(1.5); }, "p is 1.5, but a value from 0 to 1");
  expect_error([] { RandomHorizontalFlip(std::nan("")); }, "p is nan");
  expect_error([] { Resize(0); }, "Resize: size is [0, 0]");
  expect_error([] { Resize({3, -3}); }, "Resize: size is [3, -3]");
  expect_error([] { RandomResizedCrop(8, {.scale = {1, 0.5}}); }, "scale is {1, 0.5}, but the lower end");
  expect_error([] { RandomResizedCrop(8, {.ratio = {0, 1}}); }, "ratio starts at 0");
  expect_error([] { ColorJitter({.contrast = -0.1}); }, "contrast is -0.1, but it cannot be negative");
  expect_error([] { ColorJitter({.hue = 0.6}); }, "hue is 0.6, but a value from 0 to 0.5");
  expect_error([] { Grayscale(2); }, "num_output_channels is 2");
  expect_error([] { Normalize({}, {1}); }, "got 0 means and 1 deviations");
  expect_error([] { Normalize({0, 0}, {1, 1, 1}); }, "got 2 means and 3 deviations");
  expect_error([] { Normalize({0.5}, {1e-60}); }, "would divide by zero");
  expect_error([] { Lambda(nullptr); }, "the function is empty");
}

TEST(Transforms, RefuseBadImages) {
  const Tensor image = noise({3, 5, 6});
  expect_error([] { ToTensor()(Tensor()); }, "the image is undefined");
  expect_error([&] { Resize(2)(image.unsqueeze(0)); },
               "Resize: the image is uint8 [1, 3, 5, 6], but uint8 or float32");
  expect_error([&] { Pad(1)(image.to(DType::float64)); }, "Pad: the image is float64");
  expect_error([&] { CenterCrop(1)(image.slice(1, 0, 0)); }, "needs at least one pixel");
  expect_error([&] { Pad(1, {.fill = 256})(image); }, "fill is 256, but the image is uint8");
  expect_error([&] { RandomCrop(8, {.padding = 1})(image); },
               "the crop is 8 x 8, but the image is only 7 x 8 with its padding; set pad_if_needed");
  expect_error([&] { Grayscale()(image.slice(0, 0, 2)); }, "has 2 channels, but 1 or 3");
  expect_error([&] { ColorJitter({.hue = 0.1})(image.slice(0, 0, 2)); }, "has 2 channels, but 1 or 3");
  expect_error([&] { ToTensor()(floats_of(image)); }, "float32 already");
  expect_error([&] { imagenet_normalize(image); }, "put ToTensor() first");
  expect_error([&] { imagenet_normalize(floats_of(noise({1, 2, 2}))); },
               "values for 3 channels, but the image [1, 2, 2] has 1");
  expect_error([] { Resize(65536)(noise({1, 1, 300})); }, "would become 65536 x 19660800");
  expect_error([&] { Lambda([](const Tensor&) { return Tensor(); })(image); },
               "returned an undefined tensor");
}

TEST(ResizeThenCrop, GivesWhatTheTwoGiveApart) {
  const Transform crops[] = {CenterCrop(8),
                             CenterCrop({5, 30}),
                             RandomCrop(7),
                             RandomCrop(3, {.padding = 9, .fill = 5}),
                             RandomCrop(20, {.pad_if_needed = true}),
                             RandomCrop(9, {.padding = 4, .padding_mode = PaddingMode::reflect})};
  uint64_t seed = 0;
  for (const Shape& shape :
       {Shape{3, 40, 67}, Shape{1, 5, 3}, Shape{3, 10, 14}, Shape{3, 1, 90}, Shape{2, 1300, 12}}) {
    for (const Tensor& image : {noise(shape), floats_of(noise(shape))}) {
      for (const auto mode :
           {InterpolationMode::nearest, InterpolationMode::bilinear, InterpolationMode::bicubic}) {
        const Resize resize(10, {mode});
        for (const Transform& crop : crops) {
          manual_seed(++seed);
          const Tensor apart = crop(resize(image));
          manual_seed(seed);
          expect_same(Compose({resize, crop})(image), apart);
        }
      }
    }
  }
}

TEST(ResizeThenCrop, TakesLittleMemoryForAThinImage) {
  for (const Shape& shape : {Shape{3, 1, 20'000}, Shape{3, 20'000, 1}}) {
    const Tensor image = noise(shape);
    reset_peak_memory_stats();
    const int64_t before = memory_stats().allocated;
    for (const Transform& crop : {Transform(CenterCrop(28)), Transform(RandomCrop(28))})
      EXPECT_EQ(Compose({Resize(32), crop})(image).shape(), Shape({3, 28, 28}));
    // The whole resized image has 61 MB.
    ASSERT_LT(memory_stats().peak_allocated - before, 1 << 20);
    expect_error([&] { Resize(256)(image); }, "but the limit is 250000000 pixels");
  }
}

}  // namespace
}  // namespace wick::test
