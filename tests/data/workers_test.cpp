// The loader's threads, and the randomness that must not depend on them.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <set>
#include <thread>

#include "tests/data/counting.h"
#include "tests/support/expect.h"
#include "wick/data/image_dataset.h"
#include "wick/ops/autocast.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace data;
using testing::ElementsAre;

/// Each sample is its index and a random number.
Computed noisy(int64_t samples) {
  return Computed([](int64_t i) -> Sample { return {full({1}, i * 1000000).add_(randint(0, 1000000, {1}))}; },
                  samples);
}

/// All alike, so that only their crops and noise tell samples apart.
ImageDataset augmented(int64_t samples) {
  const Tensor images = arange(200).to(DType::uint8).reshape({1, 1, 10, 20}).expand({samples, -1, -1, -1});
  const auto add_noise = [](const Tensor& image) {
    return image.to(DType::int64).add_(randint(0, 1 << 30, {1}));
  };
  return {images, zeros({samples}, {DType::int64}),
          Compose({RandomCrop(2), RandomHorizontalFlip(), Lambda(add_noise)})};
}

TEST(Workers, DoNotChangeTheBatches) {
  const auto two_epochs = [](const auto& set, int64_t workers) {
    Loader loader(set, {.batch_size = 4, .shuffle = true, .seed = 3, .num_workers = workers});
    return std::vector{batches_of(loader), batches_of(loader)};
  };
  for (const int64_t workers : {1, 3, 20}) {
    manual_seed(workers);
    EXPECT_EQ(two_epochs(noisy(30), workers), two_epochs(noisy(30), 0));
    EXPECT_EQ(two_epochs(augmented(30), workers), two_epochs(augmented(30), 0));
  }
}

TEST(Workers, MakeSamplesOutsideTheLoopsAutocast) {
  const Computed mode([](int64_t) -> Sample { return {full({}, is_autocast_enabled())}; }, 1);
  const Autocast autocast;
  for (const int64_t workers : {0, 1}) {
    Loader loader(mode, {.num_workers = workers});
    EXPECT_THAT(epoch_of(loader), ElementsAre(0));
    EXPECT_TRUE(is_autocast_enabled());
  }
}

TEST(Workers, LeaveTheProgramsRandomSequenceAlone) {
  const Tensor before = get_rng_state();
  for (const int64_t workers : {0, 2}) {
    Loader loader(noisy(6), {.num_workers = workers});
    batches_of(loader);
  }
  expect_same(get_rng_state(), before);
}

/// Crops and flips `image` twice, as people do an image and its mask: rewinding by a seed or by the state.
Tensor cropped_twice(const Tensor& image, bool by_seed) {
  const Compose crop({RandomCrop(2), RandomHorizontalFlip()});
  const auto seed = static_cast<uint64_t>(randint(0, 1 << 30, {1}).item());
  if (by_seed) manual_seed(seed);
  const Tensor state = get_rng_state();
  const Tensor first = crop(image);
  by_seed ? manual_seed(seed) : set_rng_state(state);
  return cat({first, crop(image)});
}

TEST(Workers, GiveAnImageAndItsMaskOneCrop) {
  for (const bool by_seed : {false, true}) {
    const auto pair = [&](const Tensor& image) { return cropped_twice(image, by_seed); };
    const ImageDataset plain = augmented(8).with_transform(Compose({}));
    const Computed in_get([&](int64_t i) -> Sample { return {pair(plain.get(i)[0])}; }, 8);
    const ImageDataset in_lambda = plain.with_transform(Lambda(pair));
    for (const int64_t workers : {0, 2}) {
      manual_seed(5);
      const Tensor before = get_rng_state();
      const LoaderOptions options{.batch_size = 4, .num_workers = workers};
      for (Loader loader : {Loader(in_get, options), Loader(in_lambda, options)}) {
        std::set<Indices> crops;
        for (const Batch& batch : loader) {
          expect_same(batch[0].select(1, 0), batch[0].select(1, 1));
          for (int64_t i = 0; i < 4; ++i) crops.insert(batch[0].select(0, i).to_vector<int64_t>());
        }
        EXPECT_EQ(crops.size(), 8);
      }
      expect_same(get_rng_state(), before);
      EXPECT_EQ(counting(1, {}).options().seed, 5);
    }
  }
}

TEST(Workers, DrawDifferentlyForEachRankEpochAndSeed) {
  std::set<Indices> samples;
  for (const uint64_t seed : {0, 1}) {
    for (const int64_t rank : {0, 1}) {
      Loader loader(augmented(8), {.seed = seed, .shard = {rank, 2}, .num_workers = 2});
      for (int epoch = 0; epoch < 2; ++epoch) {
        for (const Indices& sample : batches_of(loader)) samples.insert(sample);
      }
    }
  }
  EXPECT_EQ(samples.size(), 2 * 2 * 2 * 4);
}

TEST(Workers, AugmentAnImageAlikeOnAnyNumberOfRanks) {
  Loader alone(augmented(6), {.shuffle = true, .seed = 0});
  const std::vector<Indices> all = batches_of(alone);
  Loader second_of_two(augmented(6), {.shuffle = true, .seed = 0, .shard = {1, 2}});
  EXPECT_THAT(batches_of(second_of_two), ElementsAre(all[1], all[3], all[5]));
}

TEST(Workers, ResumeInTheMiddleOfAnEpoch) {
  for (const int64_t workers : {0, 2}) {
    const LoaderOptions options{.batch_size = 3, .shuffle = true, .num_workers = workers};
    Loader unbroken(augmented(14), options);
    batches_of(unbroken);
    const std::vector<Indices> second = batches_of(unbroken);
    Loader resumed(augmented(14), options);
    resumed.set_epoch(1, 3);
    EXPECT_THAT(batches_of(resumed), ElementsAre(second[3], second[4]));
    EXPECT_EQ(batches_of(resumed), batches_of(unbroken));
    resumed.set_epoch(0, 5);
    EXPECT_THAT(batches_of(resumed), testing::IsEmpty());
    expect_error([&] { resumed.set_epoch(0, 6); }, "first_batch is 6");
  }
}

TEST(Workers, RunSideBySide) {
  std::latch all_inside(3);
  const auto meet = [&](int64_t i) -> Sample {
    all_inside.arrive_and_wait();
    return {full({}, i)};
  };
  Loader loader(Computed(meet, 3), {.num_workers = 3});
  EXPECT_THAT(epoch_of(loader), ElementsAre(0, 1, 2));
}

TEST(Workers, AreNotUsedForAUsersCodeUnlessAsked) {
  const auto here = [caller = std::this_thread::get_id()](int64_t) -> Sample {
    return {full({}, std::this_thread::get_id() == caller)};
  };
  Loader unasked(Computed(here, 1));
  EXPECT_THAT(epoch_of(unasked), ElementsAre(1));
  Loader asked(Computed(here, 1), {.num_workers = 1});
  EXPECT_THAT(epoch_of(asked), ElementsAre(0));
}

TEST(Workers, RunABoundedWayAheadAndStopWhenTheLoopIsLeft) {
  std::atomic<int64_t> made = 0;
  const auto count = [&](int64_t i) -> Sample {
    ++made;
    made.notify_all();
    return {full({}, i)};
  };
  Loader loader(Computed(count, 1000), {.num_workers = 2, .prefetch_factor = 3});
  for ([[maybe_unused]] const Batch& batch : loader) {
    for (int64_t seen = made; seen < 7; seen = made) made.wait(seen);
    // Time to overshoot, for workers that would.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    break;
  }
  EXPECT_EQ(made, 1 + 2 * 3);
  EXPECT_EQ(epoch_of(loader).size(), 1000);
}

TEST(Workers, OutliveTheirLoader) {
  Loader::Iterator batch = counting(9, {.num_workers = 2}).begin();
  ++batch;
  ++batch;
  EXPECT_EQ((*batch)[0].item(), 2);
  EXPECT_EQ((*batch)[0].item(), 2);
}

TEST(Workers, PassAnErrorOnAtItsOwnBatch) {
  const auto fail_at_five = [](int64_t i) -> Sample {
    if (i == 5) throw std::out_of_range("no five");
    return {full({}, i)};
  };
  for (const int64_t workers : {0, 3}) {
    Loader loader(Computed(fail_at_five, 10), {.batch_size = 2, .num_workers = workers});
    Indices firsts;
    for (auto batch = loader.begin(); batch != Loader::end(); ++batch) {
      try {
        firsts.push_back((*batch)[0].to_vector<int64_t>()[0]);
      } catch (const std::out_of_range&) {
        firsts.push_back(-1);
      }
    }
    EXPECT_THAT(firsts, ElementsAre(0, 2, -1, 6, 8));
  }
}

TEST(Workers, RefuseBadOptions) {
  expect_error([] { counting(3, {.num_workers = -1}); }, "num_workers is -1");
  expect_error([] { counting(3, {.prefetch_factor = 0}); }, "prefetch_factor is 0");
}

}  // namespace
}  // namespace wick::test
