// From transforms to a checkpoint's text and back, and from those of training to those of inference.
#include "wick/data/transforms/serialization.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/data/transforms/images.h"
#include "tests/support/expect.h"
#include "wick/data/transforms/eval_transform.h"

namespace wick::test {
namespace {

using namespace data;

/// Of any kind but Lambda, with every setting drawn.
Transform any_step(std::mt19937& random) {
  const auto below = [&](int end) { return static_cast<int64_t>(random() % end); };
  const auto unit = [&] { return std::uniform_real_distribution<>(0.01, 1)(random); };
  const auto real = [&] {
    return below(3) == 0 ? double(1 + below(9)) : unit() * std::pow(10, below(50) - 25);
  };
  const Size2d size(1 + below(3), 1 + below(3));
  const Padding padding(below(3), below(3));
  const auto mode = static_cast<PaddingMode>(below(4));
  const auto interpolation = static_cast<InterpolationMode>(below(3));
  const double fill = below(2) == 0 ? 0 : -real();
  const double low = real();
  const Transform steps[] = {Pad(padding, {fill, mode}),
                             RandomCrop(size, {padding, below(2) == 0, fill, mode}),
                             CenterCrop(size),
                             RandomHorizontalFlip(unit()),
                             Resize(size, {interpolation}),
                             Resize(size.height, {interpolation}),
                             RandomResizedCrop(size, {{low, 2 * low}, {unit(), 1 + real()}, interpolation}),
                             ColorJitter({real(), real(), real(), unit() / 2}),
                             Grayscale(1 + 2 * below(2)),
                             ToTensor(),
                             Normalize({-real(), real(), 0}, {real()})};
  return steps[below(std::size(steps))];
}

TEST(StoredTransform, IsJsonWithTorchvisionsArguments) {
  const Compose steps(
      {RandomCrop({3, 4}, {.padding = {2, 1}}), Resize(8), ToTensor(), Normalize({0.5}, {2})});
  EXPECT_EQ(serialize(steps),
            R"([{"name":"RandomCrop","size":[3,4],"padding":[2,1]},)"
            R"({"name":"Resize","size":8,"interpolation":"bilinear","max_size":null,"antialias":true},)"
            R"({"name":"ToTensor"},{"name":"Normalize","mean":[0.5],"std":[2.0]}])");
}

// Format 1 stored the printed text, which values_test.cpp holds to torchvision's.
TEST(StoredTransform, ComesBackFromEitherFormat) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<Transform> steps(trial % 5);
    for (Transform& step : steps) step = any_step(random);
    const std::string printed = to_string(Compose(steps));
    for (const std::string& stored : {serialize(Compose(steps)), printed}) {
      ASSERT_EQ(to_string(deserialize_transform(stored)), printed);
      EXPECT_EQ(describe_transform(stored), printed);
      expect_error([&] { deserialize_transform(stored.substr(0, random() % stored.size())); },
                   "cannot make transforms");
    }
  }
}

const Compose augmentation(
    {RandomVerticalFlip(0.25), RandomRotation({-5, 9}, {InterpolationMode::bilinear, {{1, 2}}, 3}),
     RandomAffine(7, {{0.1, 0.2}, {0.5, 2}, 4, {1, 2}, InterpolationMode::bicubic, 5, {{3, 4}}}),
     RandAugment({3, 4, 11, InterpolationMode::bilinear, 6}),
     TrivialAugmentWide({12, InterpolationMode::bicubic, 7}), RandomErasing({0.3, {0.1, 0.2}, {1, 2}, 8}),
     RandomErasing({.random_value = true}), RandomAffine(0, {.translate = {0.1, 0}})});

TEST(StoredTransform, HoldsEverySettingOfAnAugmentation) {
  EXPECT_EQ(to_string(deserialize_transform(serialize(augmentation))),
            "Compose(RandomVerticalFlip(p=0.25), "
            "RandomRotation(degrees=(-5.0, 9.0), interpolation=bilinear, fill=3, center=(1.0, 2.0)), "
            "RandomAffine(degrees=(-7.0, 7.0), translate=(0.1, 0.2), scale=(0.5, 2.0), "
            "shear=(-4.0, 4.0, 1.0, 2.0), interpolation=bicubic, fill=5, center=(3.0, 4.0)), "
            "RandAugment(num_ops=3, magnitude=4, num_magnitude_bins=11, interpolation=bilinear, fill=6), "
            "TrivialAugmentWide(num_magnitude_bins=12, interpolation=bicubic, fill=7), "
            "RandomErasing(p=0.3, scale=(0.1, 0.2), ratio=(1.0, 2.0), value=8.0), "
            "RandomErasing(p=0.5, scale=(0.02, 0.33), ratio=(0.3, 3.3), value=random), "
            "RandomAffine(degrees=(0.0, 0.0), translate=(0.1, 0.0), scale=(1.0, 1.0), "
            "shear=(0.0, 0.0, 0.0, 0.0), interpolation=nearest, fill=0))");
}

TEST(StoredTransform, RefusesWhatItDoesNotKnow) {
  for (const char* text : {"Compose(ToTensor(), Lambda())", R"([{"name": "Lambda"}])"})
    expect_error([&] { deserialize_transform(text); }, "it has a Lambda");
  for (const char* text : {"Blur()", "ToTensor(x=1)", "ToTensor() ", "CenterCrop()",
                           "CenterCrop(size=(1, 2, 3))", "CenterCrop(size=1.5)", "CenterCrop(size=1, size=1)",
                           "Pad(padding=1, fill=0, padding_mode=wrap)", "[1]", "{}", R"([{"name": 1}])",
                           R"([{"name": "RandomHorizontalFlip", "p": "x"}])", R"([{"name": "Normalize"}])"})
    expect_error([&] { deserialize_transform(text); }, "cannot make transforms");
  for (const std::string& text :
       {std::string(100'000, '[') + std::string(100'000, ']'), std::string(5'000, 'a') + "()"})
    expect_error([&] { deserialize_transform(text); }, "cannot make transforms");
  expect_error([] { deserialize_transform("CenterCrop(size=0)"); }, "CenterCrop: size is [0, 0]");
}

TEST(InferenceTransform, LeavesNothingToChance) {
  const Tensor image = noise({3, 8, 8});
  const Compose training({RandomCrop(8, {.padding = 2}), RandomHorizontalFlip(), ColorJitter({.hue = 0.3})});
  expect_same(without_randomness(training)(image), image);
  EXPECT_EQ(to_string(without_randomness(RandomResizedCrop(4))),
            to_string(Compose({Resize(4), CenterCrop(4)})));
}

TEST(InferenceTransform, DropsAugmentationButKeepsWhatAlwaysHappens) {
  const Compose fixed({RandomVerticalFlip(1), RandomRotation({90, 90}), RandomAffine(0, {.scale = {2, 2}})});
  EXPECT_EQ(to_string(without_randomness(Compose({augmentation, fixed}))), to_string(fixed));
}

TEST(InferenceTransform, MakesAnImageLikeThoseOfTraining) {
  const Tensor photo = noise({3, 20, 30});
  EXPECT_EQ(for_any_image(ToTensor(), {1, 6, 7})(photo).shape(), Shape({1, 6, 7}));
  EXPECT_EQ(for_any_image(Resize(10), {3, 6, 7})(photo).shape(), Shape({3, 10, 15}));
  EXPECT_EQ(for_any_image(ToTensor(), {})(photo).shape(), photo.shape());
}

TEST(InferenceTransform, CropsAndPadsAtTheSizeOfTraining) {
  const Tensor photo = noise({3, 20, 30});
  const Tensor as_in_training = Resize({6, 7})(photo);
  for (const Transform& transform : {Compose({CenterCrop(5), Resize(10)}), Compose({Pad(2), Resize(10)})})
    expect_same(for_any_image(transform, {3, 6, 7})(photo), transform(as_in_training));
  const Compose resizes_first({Resize(10), CenterCrop(5)});
  expect_same(for_any_image(resizes_first, {3, 6, 7})(photo), resizes_first(photo));
}

}  // namespace
}  // namespace wick::test
