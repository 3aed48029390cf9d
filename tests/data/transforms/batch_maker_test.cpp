// Batches hold exactly what the transform makes of each image, whichever way they are made.
#include <random>
#include <thread>

#include "tests/data/transforms/batches.h"
#include "tests/support/suite.h"
#include "wick/data/transforms/fused_transform.h"
#include "wick/ops/binary.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace data;

WICK_TARGET_SUITE(ImageBatches);

void expect_as_transformed(const ImageDataset& dataset, const Target& target, uint64_t seeds = 2) {
  SCOPED_TRACE(to_string(dataset.transform()) + " on " + dataset.describe());
  const std::vector<int64_t> indices = {3, 0, 4, 4, 1, 2};
  const auto maker = maker_for(dataset, target.device, target.dtype);
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const auto [images, labels] = make_batch(*maker, indices, target.device, seed);
    ASSERT_EQ(images.device(), target.device);
    ASSERT_EQ(labels.device(), target.device);
    ASSERT_EQ(images.size(0), std::ssize(indices));
    EXPECT_TRUE(
        images.is_contiguous(images.dim() == 4 ? MemoryFormat::channels_last : MemoryFormat::contiguous));
    EXPECT_EQ(labels.to_vector<int64_t>(), std::vector<int64_t>({0, 0, 1, 1, 1, 2}));
    const Tensor on_host = images.to(Device());
    for (int64_t i = 0; i < images.size(0); ++i) {
      const OwnSequence sequence(key_of(i, seed));
      const Tensor image = dataset.get(indices[i])[0];
      const Tensor expected = is_floating(image.dtype()) ? image.to(target.dtype) : image;
      ASSERT_EQ(images.dtype(), expected.dtype());
      expect_same(on_host.select(0, i), expected);
    }
  }
}

bool is_all_fused(const Transform& transform, const Shape& shape) {
  return FusedTransform::of(Transform::Steps::of(transform), {shape, DType::uint8}).has_value();
}

void expect_as_transformed(const Transform& transform, const Shape& shape, const Target& target,
                           uint64_t seeds = 2) {
  expect_as_transformed(in_memory({5, shape[0], shape[1], shape[2]}, transform), target, seeds);
  expect_as_transformed(Files(std::vector(5, shape), transform), target, seeds);
}

const Normalize centre({0.5}, {0.25});
const RandomHorizontalFlip flip;

TEST_P(ImageBatches, PipelinesThatAreAllFused) {
  for (const Transform& transform : std::vector<Transform>{
           Transform(),
           ToTensor(),
           Compose({RandomCrop(6, {.padding = 2, .fill = 200.9}), flip}),
           Compose({Pad(4), RandomCrop(8), flip, ToTensor(), imagenet_normalize}),
           Compose({flip, ToTensor(), imagenet_normalize, RandomCrop(8, {.padding = 3, .fill = -1.5})}),
           Compose({Pad(9, {.fill = 77}), RandomCrop(2), ToTensor()}),
           Compose({Pad(1), flip, ToTensor(), CenterCrop({15, 4}), centre}),
           Compose({RandomCrop({4, 9}, {.padding = {0, 1}}), flip, ToTensor()}),
           Compose({ToTensor(), Resize({20, 23})}),
           Compose({RandomVerticalFlip(), RandomErasing({.value = 9.7})}),
           Compose({ToTensor(), Resize(12), RandomVerticalFlip(), centre, RandomErasing({.value = -0.3})}),
           Compose({ToTensor(), Resize(7), Resize({7, 12})}),
           Compose({RandomCrop(8, {.padding = 2, .fill = 30}), flip, ToTensor(), centre, Resize(19),
                    RandomCrop(13), flip, imagenet_normalize}),
       }) {
    EXPECT_TRUE(is_all_fused(transform, {3, 7, 9})) << to_string(transform);
    expect_as_transformed(transform, {3, 7, 9}, target());
  }
}

TEST_P(ImageBatches, PipelinesWithPerImageSteps) {
  const Lambda invert([](const Tensor& x) { return x.mul_(255).add_(255); });
  const Lambda shake([](const Tensor& x) { return x + rand(x.shape()); });
  for (const Transform& transform : std::vector<Transform>{
           Grayscale(),
           Compose({Grayscale(), ToTensor()}),
           Compose({RandomResizedCrop(5), flip, ToTensor(), imagenet_normalize}),
           Compose({Resize(6), CenterCrop(5), ToTensor(), imagenet_normalize}),
           Compose({RandomCrop(7, {.padding = 2, .padding_mode = PaddingMode::reflect}), flip, ToTensor()}),
           Compose({ColorJitter({0.4, 0.4, 0.4, 0.1}), RandomCrop(5), ToTensor(), Resize(11), flip}),
           Compose({Pad(1, {.fill = 9}), Pad(1), ToTensor()}),
           Compose({ToTensor(), Resize(4), flip}),
           Compose({ToTensor(), Resize(11), Pad(1)}),
           Compose({ToTensor(), centre, centre}),
           Compose({RandomResizedCrop(6), flip, TrivialAugmentWide(), ToTensor(), centre, RandomErasing()}),
           Compose({RandAugment(), RandomAffine(30), RandomVerticalFlip(), ToTensor()}),
           Compose({ToTensor(), RandomRotation(30), RandomErasing({.random_value = true})}),
           Compose({ToTensor(), RandomErasing(), flip}),
           Compose({flip, invert, flip, ToTensor(), RandomCrop(4)}),
           Compose({Lambda([](const Tensor& x) { return x.transpose(1, 2); }), ToTensor()}),
           Compose({flip, ToTensor(), shake, flip}),
           Compose({ToTensor(), Lambda([](const Tensor& x) { return x.reshape({-1}); })}),
       }) {
    EXPECT_FALSE(is_all_fused(transform, {3, 7, 9})) << to_string(transform);
    expect_as_transformed(transform, {3, 7, 9}, target());
  }
}

TEST_P(ImageBatches, RandomPipelines) {
  std::mt19937 random(5);
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  const auto size = [&](int64_t low, int64_t high) { return Size2d{pick(low, high), pick(low, high)}; };
  int fused = 0;
  constexpr int rounds = 150;
  for (int round = 0; round < rounds; ++round) {
    const Shape shape{pick(1, 5), pick(1, 6), pick(1, 6)};
    const int64_t length = pick(1, 6);
    const int64_t first_float = pick(0, 2);
    std::vector<Transform> steps;
    for (int64_t i = 0; i < length; ++i) {
      if (i == first_float) steps.push_back(ToTensor());
      const double fill = pick(0, 3) == 0 ? 100 : 0;
      const std::array<Transform, 7> options{
          Pad({pick(0, 3), pick(0, 3)}, {.fill = fill}),
          RandomCrop(size(1, 7), {.padding = {pick(0, 1), pick(0, 1)}, .pad_if_needed = true, .fill = fill}),
          CenterCrop(size(1, 7)),
          flip,
          RandomVerticalFlip(),
          Resize(size(5, 12)),
          centre};
      steps.push_back(options[pick(0, i >= first_float ? 6 : 4)]);
    }
    if (round % 2 == 0) steps.push_back(RandomErasing({.p = 0.9, .value = 3}));
    fused += is_all_fused(Compose(steps), shape) ? 1 : 0;
    expect_as_transformed(Compose(steps), shape, target(), 1);
  }
  EXPECT_GT(fused, rounds / 3);
  EXPECT_LT(fused, rounds);
}

const std::vector<Shape> mixed = {{3, 8, 9}, {3, 8, 9}, {3, 12, 7}, {3, 8, 9}, {3, 6, 6}};

TEST_P(ImageBatches, MixedSizesMayBeMendedBeforeOrAfterToTensor) {
  for (const Files::Shapes told : {Files::Shapes::known, Files::Shapes::unknown}) {
    expect_as_transformed(Files(mixed, Compose({Resize(5), CenterCrop(5), ToTensor()}), told), target());
    expect_as_transformed(Files(mixed, Compose({ToTensor(), Resize({14, 14})}), told), target());
    expect_as_transformed(Files(mixed, Compose({flip, ToTensor(), RandomCrop(5)}), told), target());
  }
}

TEST_P(ImageBatches, MixedSizesAreRefusedWithTwoNamesAndTheCure) {
  const Device device = target().device;
  const Files known(mixed, ToTensor(), Files::Shapes::known);
  expect_error(
      [&] { maker_for(known, device); },
      "0.jpg is [3, 8, 9] and 2.jpg is [3, 12, 7], but a batch needs one size; add Resize({height, width})");
  expect_error([&] { maker_for(known.with_transform(Resize(4)), device); },
               "0.jpg is [3, 4, 4] and 2.jpg is [3, 6, 4]");
  const std::vector<int64_t> alike = {0, 1, 3};
  EXPECT_EQ(make_batch(*image_batch_maker(known, alike, device, {}), alike, device)[0].shape(),
            Shape({3, 3, 8, 9}));

  const Lambda same([](const Tensor& x) { return x; });
  for (const ImageDataset& unforeseen :
       {ImageDataset(Files(mixed, ToTensor())), known.with_transform(same)}) {
    const auto maker = maker_for(unforeseen, device);
    expect_error([&] { prepare(*maker, {1, 0, 4, 2}, device); }, "1.jpg is [3, 8, 9] and 4.jpg is [3, 6, 6]");
    EXPECT_EQ(make_batch(*maker, alike, device)[0].shape(), Shape({3, 3, 8, 9}));
  }
}

TEST_P(ImageBatches, ErrorsNameTheImageAndComeEarlyIfTheyCan) {
  const Device device = target().device;
  const Compose crop({RandomCrop(7), ToTensor()});
  const std::string text = "4.jpg: RandomCrop: the crop is 7 x 7, but the image is only 6 x 6";
  expect_error([&] { maker_for(Files(mixed, crop, Files::Shapes::known), device); }, text);
  const auto maker = maker_for(Files(mixed, crop), device);
  expect_error([&] { prepare(*maker, {0, 4}, device); }, text);
  expect_error([&] { maker_for(in_memory({2, 3, 4, 4}, centre), device); },
               "image 0: Normalize: the image is uint8");
  const auto grey = maker_for(Files(mixed, Compose({Grayscale(), ToTensor(), imagenet_normalize})), device);
  expect_error([&] { prepare(*grey, {3}, device); }, "3.jpg: Normalize: got values for 3 channels");

  const Lambda picky(
      [](const Tensor& x) { return x.size(1) == 12 ? throw std::out_of_range("too tall") : x; });
  expect_error([&] { prepare(*maker_for(Files(mixed, picky), device), {0, 2}, device); }, "2.jpg: too tall");
  const Lambda fickle([](const Tensor& x) { return x.size(1) == 12 ? floats_of(x) : x; });
  expect_error([&] { prepare(*maker_for(Files(mixed, fickle), device), {0, 2}, device); },
               "makes 0.jpg uint8 and 2.jpg float32");
  expect_error([&] { maker_for(Files(mixed, crop), device, DType::int64); },
               "dtype is int64, but a floating");
  if (device.is_cpu()) return;
  expect_error([&] { maker_for(Files(mixed, crop), device, DType::float64); }, "only the CPU has float64");
  expect_error([&] { crop(noise({3, 8, 8}).to(device)); }, "transforms take images on the CPU");
}

TEST_P(ImageBatches, ThreadsChangeNothing) {
  const Threads threads(3);
  const Compose augment({RandomCrop(80, {.padding = 4}), flip, ToTensor(), imagenet_normalize});
  expect_as_transformed(augment, {3, 80, 80}, target(), 1);
  expect_as_transformed(Compose({ToTensor(), Resize(80), flip}), {3, 9, 9}, target(), 1);
  expect_as_transformed(Files(mixed, Compose({ToTensor(), RandomCrop(5)})), target());
}

TEST(ImageBatchMaker, ALambdaGetsACopyOnceAndOnTheCallingThread) {
  const Threads threads(3);
  std::vector<std::thread::id> callers;
  const Lambda spoil([&](const Tensor& x) {
    callers.push_back(std::this_thread::get_id());
    return x.zero_();
  });
  const Compose transform({CenterCrop(4), spoil, ToTensor()});
  for (const ImageDataset& dataset :
       {in_memory({5, 3, 8, 9}, transform), ImageDataset(Files(mixed, transform))}) {
    const Tensor before = ImageSource::of(dataset).image(1).clone();
    callers.clear();
    expect_same(make_batch(*maker_for(dataset, {}), {0, 1, 2, 3, 4}, {})[0], zeros({5, 3, 4, 4}));
    EXPECT_EQ(callers, std::vector(5, std::this_thread::get_id()));
    expect_same(ImageSource::of(dataset).image(1), before);
  }
}

TEST(ImageBatchMaker, OnlyFilesWithoutALambdaWantWorkers) {
  EXPECT_TRUE(maker_for(Files(mixed, ToTensor()), {})->wants_workers());
  EXPECT_FALSE(maker_for(Files(mixed, Lambda([](const Tensor& x) { return x; })), {})->wants_workers());
  EXPECT_FALSE(maker_for(in_memory({2, 1, 4, 4}, ToTensor()), {})->wants_workers());
  EXPECT_FALSE(maker_for(in_memory({2, 1, 4, 4}, Resize(2)), {})->wants_workers());
}

}  // namespace
}  // namespace wick::test
