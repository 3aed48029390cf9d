// A loader's sampler, collate function and batch transform, and MixUp and CutMix.
#include <algorithm>
#include <set>

#include "tests/data/counting.h"
#include "tests/data/histograms.h"
#include "tests/data/transforms/images.h"
#include "tests/support/suite.h"
#include "wick/data/image_dataset.h"
#include "wick/data/mixup.h"
#include "wick/data/subset.h"
#include "wick/ops/binary.h"
#include "wick/ops/compare.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/error.h"

namespace wick::test {
namespace {

using namespace data;

TEST(Samplers, WeightsGiveTheChances) {
  Loader loader =
      counting(5, {.batch_size = 1000, .sampler = WeightedRandomSampler(tensor({0, 1, 0, 3, 0}), 8000)});
  EXPECT_EQ(loader.size(), 8);
  const Indices order = epoch_of(loader);
  EXPECT_NEAR(std::ranges::count(order, 1), 2000, 4 * std::sqrt(8000 * 0.25 * 0.75));
  EXPECT_EQ(std::ranges::count(order, 1) + std::ranges::count(order, 3), 8000);
  EXPECT_NE(epoch_of(loader), order);
}

TEST(Samplers, WithoutReplacementDrawAsPyTorchs) {
  const WeightedRandomSampler sampler(tensor({1, 0, 2, 5}), 2, {.replacement = false});
  expect_drawn_as(fixture("augment/weighted_pairs"), [&] {
    Indices pair = sampler(0);
    EXPECT_TRUE(pair[0] != pair[1] && pair[0] != 1 && pair[1] != 1);
    return pair;
  });
}

TEST(Samplers, RanksAndWorkersShareOneOrderAndResumeWithinIt) {
  const Sampler own(11, [](int64_t epoch) { return (randint(0, 4, {11}) + epoch).to_vector<int64_t>(); });
  for (const Sampler& sampler : {own, Sampler(WeightedRandomSampler(arange(7), 11))}) {
    Loader whole = counting(7, {.seed = 3, .sampler = sampler});
    whole.set_epoch(2);
    const Tensor state = get_rng_state();
    const Indices order = epoch_of(whole);
    expect_same(get_rng_state(), state);
    for (int64_t rank = 0; rank < 3; ++rank) {
      manual_seed(rank);
      Loader part = counting(
          7, {.batch_size = 2, .seed = 3, .shard = {rank, 3}, .num_workers = rank, .sampler = sampler});
      part.set_epoch(2, 1);
      EXPECT_EQ(epoch_of(part), Indices({order[rank + 6], order[(rank + 9) % 11]}));
    }
    Loader other = counting(7, {.seed = 4, .sampler = sampler});
    other.set_epoch(2);
    EXPECT_NE(epoch_of(other), order);
  }
}

TEST(Samplers, IndexASubsetAndAreLeftOutOfEvaluation) {
  Loader loader(Subset(TensorDataset({arange(9)}), {8, 4, 6}),
                {.sampler = Sampler(4, [](int64_t epoch) { return Indices{2, 2, 0, epoch}; }),
                 .batch_transform = [](const Batch& batch) { return Batch{batch[0] * 10}; }});
  EXPECT_EQ(epoch_of(loader), Indices({60, 60, 80, 80}));
  EXPECT_EQ(epoch_of(loader), Indices({60, 60, 80, 40}));
  Loader plain = loader.for_evaluation();
  EXPECT_EQ(epoch_of(plain), Indices({8, 4, 6}));
}

TEST(Samplers, RefuseWhatWouldTrainOnTheWrongSamples) {
  const WeightedRandomSampler by_class(tensor({1, 9}), 5);
  expect_error([&] { counting(5, {.sampler = by_class}); }, "has 2 weights, but the data set has 5 samples");
  expect_error([&] { counting(2, {.shuffle = true, .sampler = by_class}); }, "set shuffle = false");
  expect_error([] { WeightedRandomSampler(tensor({1, -1}), 1); }, "weight 1 is -1");
  expect_error([] { WeightedRandomSampler(tensor({1.0, HUGE_VAL}), 1); }, "weight 1 is inf");
  expect_error([] { WeightedRandomSampler(zeros({3}), 1); }, "no weight is positive");
  expect_error([] { WeightedRandomSampler(ones({3}), 0); }, "num_samples is 0");
  expect_error([] { WeightedRandomSampler(arange(3), 3, {.replacement = false}); }, "only 2 samples");
  const auto begin_with = [](const Indices& order) {
    counting(3, {.sampler = Sampler(2, [=](int64_t /*epoch*/) { return order; })}).begin();
  };
  expect_error([&] { begin_with({0}); }, "returned 1 indices for epoch 0, but num_samples is 2");
  expect_error([&] { begin_with({0, 3}); }, "index 3 is out of range for 3 samples");
}

WICK_TARGET_SUITE(Batches);

TEST_P(Batches, ACollateFunctionJoinsSamplesOfAnySize) {
  const Computed ragged([](int64_t i) { return Sample{full({i + 1}, 1.0 * i)}; }, 3);
  const auto join = [](const std::vector<Sample>& samples) {
    std::vector<Tensor> parts;
    for (const Sample& sample : samples) parts.push_back(sample[0]);
    return Batch{cat(parts), rand({})};
  };
  std::set<double> draws;
  for (const int64_t workers : {0, 2}) {
    Loader loader = Loader(ragged, {.batch_size = 3,
                                    .device = target().device,
                                    .dtype = target().dtype,
                                    .num_workers = workers,
                                    .collate_fn = join})
                        .for_evaluation();
    const auto [joined, draw] = *loader.begin();
    EXPECT_EQ(joined.device(), target().device);
    EXPECT_EQ(joined.dtype(), target().dtype);
    EXPECT_EQ(joined.to_vector<double>(), std::vector<double>({0, 1, 1, 2, 2, 2}));
    draws.insert(draw.item());
  }
  EXPECT_EQ(draws.size(), 1);
}

TEST(Collate, GetsTheImagesThatTheLoaderWouldStack) {
  const ImageDataset images(noise({2, 3, 8, 8}), arange(2), Compose({RandomCrop(3), ToTensor()}));
  const auto second = [](const std::vector<Sample>& samples) { return samples.at(1); };
  expect_same((*Loader(images, {.batch_size = 2, .collate_fn = second}).begin())[0],
              (*Loader(images, {.batch_size = 2}).begin())[0].select(0, 1));
}

TEST_P(Batches, ATransformDrawsBySeedEpochBatchAndRank) {
  const auto draws = [&](uint64_t seed, int64_t epoch, int64_t rank, int64_t workers, int64_t first_batch) {
    Loader loader =
        counting(12, {.batch_size = 2,
                      .seed = seed,
                      .shard = {rank, 2},
                      .device = target().device,
                      .num_workers = workers,
                      .batch_transform = [&](const Batch& batch) {
                        EXPECT_EQ(batch[0].device(), target().device);
                        return Batch{randint(0, int64_t{1} << 40, {1}, {.device = target().device})};
                      }});
    loader.set_epoch(epoch, first_batch);
    return epoch_of(loader);
  };
  const Indices base = draws(0, 0, 0, 0, 0);
  EXPECT_EQ(draws(0, 0, 0, 2, 1), Indices(base.begin() + 1, base.end()));
  std::set<int64_t> all;
  for (const Indices& some : {base, draws(1, 0, 0, 0, 0), draws(0, 1, 0, 0, 0), draws(0, 0, 1, 0, 0)})
    all.insert(some.begin(), some.end());
  EXPECT_EQ(all.size(), 12);
}

TEST(BatchTransform, RunsOnceAndItsErrorLosesNoBatch) {
  int calls = 0;
  Loader loader = counting(3, {.num_workers = 1, .batch_transform = [&](const Batch& batch) {
                                 if (++calls == 1) throw Error("mix: not yet");
                                 return Batch{batch[0] + 10};
                               }});
  const Loader::Iterator first = loader.begin();
  expect_error([&] { *first; }, "not yet");
  for (int again = 0; again < 2; ++again) EXPECT_EQ((*first)[0].item(), 10);
}

/// torchvision's results for an own share of 1 and of 0, weighted by `share`.
Tensor blend(const char* part, const Tensor& share) {
  return fixture("augment/mixed/own").at(part) * share +
         fixture("augment/mixed/other").at(part) * (1 - share);
}

Batch unmixed(const Target& target) {
  const Tensor images = target.place(fixture("augment/mixed/own").at("images"));
  return {images.contiguous(MemoryFormat::channels_last), target.place(tensor({2, 0, 3}))};
}

TEST_P(Batches, MixUpBlendsImagesAndLabelsAsTorchvision) {
  manual_seed(1);
  const auto [images, labels] = MixUp({.alpha = 5, .num_classes = 4})(unmixed(target()));
  const Tensor share = labels.to(Device())[0][2];
  EXPECT_TRUE(share.item() > 0.05 && share.item() < 0.95);
  EXPECT_EQ(labels.dtype(), DType::float32);
  EXPECT_EQ(images.dtype(), target().dtype);
  EXPECT_TRUE(images.is_contiguous(MemoryFormat::channels_last));
  EXPECT_EQ(difference(images, blend("images", share), std::max(tolerance(target().dtype), 1e-6)), "");
  expect_close(labels, blend("labels", share));
}

TEST_P(Batches, CutMixPastesABoxAndMixesLabelsByItsArea) {
  manual_seed(0);
  const Batch batch = unmixed(target());
  const Tensor before = batch[0].to(Device());
  std::set<double> shares;
  for (int i = 0; i < 20; ++i) {
    const auto [images, labels] = CutMix({.num_classes = 4})(batch);
    const Tensor is_own = (images.to(Device())[0][0] == before[0][0]).to(DType::float32);
    EXPECT_TRUE(images.is_contiguous(MemoryFormat::channels_last));
    expect_same(images, target().place(blend("images", is_own)));
    expect_close(labels, blend("labels", is_own.mean()));
    shares.insert(is_own.mean().item());
  }
  EXPECT_GT(shares.size(), 2);
}

TEST(Mixing, DrawsAsTorchvision) {
  const Batch batch{zeros({2, 1, 12, 40}), eye(2)};
  expect_drawn_as(fixture("augment/shares"), [&] {
    return Indices{std::min<int64_t>(19, int64_t(20 * MixUp({.alpha = 0.2})(batch)[1][0][0].item()))};
  });
  expect_drawn_as(fixture("augment/pasted_areas"), [&] {
    return Indices{std::lround(480 * CutMix({.alpha = 0.7})(batch)[1][0][1].item()) / 24};
  });
  for (int i = 0; i < 20; ++i) expect_close(MixUp({.alpha = 1e-9})(batch)[1].sum(), full({}, 2.0));
}

TEST(Mixing, TakesABatchOfOneAndRefusesOtherShapes) {
  const Tensor images = ones({1, 3, 2, 2});
  const MixUp mixup({.num_classes = 2});
  expect_close(mixup({images, tensor({1})})[1], tensor({0.0, 1.0}).unsqueeze(0));
  expect_error([&] { mixup({images, tensor({2})}); }, "a label is 2, but num_classes is 2");
  expect_error([&] { mixup({images, ones({1, 3})}); }, "int64 [1] or [1, 2] is expected");
  expect_error([&] { mixup({images.to(DType::uint8), tensor({1})}); }, "add ToTensor()");
  expect_error([&] { mixup({images[0], tensor({1})}); }, "a batch [N, C, H, W] is expected");
  expect_error([&] { mixup({images}); }, "the batch has 1 tensors");
  expect_error([&] { CutMix({.alpha = 1})({images, tensor({1})}); }, "num_classes must be given");
  expect_error([] { CutMix({.alpha = 0}); }, "alpha is 0");
}

}  // namespace
}  // namespace wick::test
