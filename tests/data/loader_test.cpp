#include "wick/data/loader.h"

#include <gmock/gmock.h>

#include <functional>
#include <set>

#include "tests/data/counting.h"
#include "tests/support/expect.h"
#include "wick/tensor/random.h"

namespace wick::test {
namespace {

using namespace data;
using testing::ElementsAre;
using testing::IsEmpty;

Indices first_epoch(int64_t samples, const LoaderOptions& options) {
  Loader loader = counting(samples, options);
  return epoch_of(loader);
}

// The orders in these tests were printed by PyTorch 2.10's DistributedSampler.
TEST(Loader, ShufflesEachEpochAsPyTorchDoes) {
  Loader loader = counting(10, {.batch_size = 4, .shuffle = true, .seed = 0});
  EXPECT_THAT(epoch_of(loader), ElementsAre(4, 1, 7, 5, 3, 9, 0, 8, 6, 2));
  EXPECT_THAT(epoch_of(loader), ElementsAre(5, 6, 1, 2, 0, 8, 9, 3, 7, 4));

  Loader seeded = counting(10, {.shuffle = true, .seed = 5});
  seeded.set_epoch(2);
  EXPECT_THAT(epoch_of(seeded), ElementsAre(5, 0, 3, 4, 1, 7, 9, 6, 8, 2));
  EXPECT_THAT(first_epoch(10, {.shuffle = true, .seed = (uint64_t{1} << 40) + 3}),
              ElementsAre(6, 0, 3, 7, 8, 5, 1, 9, 2, 4));

  const Indices long_order = first_epoch(60000, {.batch_size = 60000, .shuffle = true, .seed = 7});
  EXPECT_THAT(Indices(long_order.end() - 3, long_order.end()), ElementsAre(44752, 26176, 40145));
}

TEST(Loader, FollowsManualSeedUnlessItHasASeed) {
  manual_seed(7, /*stream=*/3);
  rand({2});
  const Tensor before = get_rng_state();
  Loader following = counting(10, {.shuffle = true});
  Loader seeded = counting(10, {.shuffle = true, .seed = 0});
  expect_same(get_rng_state(), before);

  manual_seed(1);
  EXPECT_THAT(epoch_of(following), ElementsAre(5, 0, 3, 4, 1, 7, 9, 6, 8, 2));
  EXPECT_THAT(epoch_of(seeded), ElementsAre(4, 1, 7, 5, 3, 9, 0, 8, 6, 2));
  EXPECT_EQ(following.for_evaluation().options().seed, 7);
  auto options = following.options();
  options.seed += 1;
  const uint64_t next = counting(10, options).options().seed;
  EXPECT_EQ(next, 8);
}

TEST(Loader, DealsOneOrderToShardsThatAreSeededApartOutsideAJob) {
  manual_seed(1);
  EXPECT_THAT(first_epoch(10, {.shuffle = true, .shard = {0, 2}}), ElementsAre(4, 7, 3, 0, 6));
  manual_seed(2);
  EXPECT_THAT(first_epoch(10, {.shuffle = true, .shard = {1, 2}}), ElementsAre(1, 5, 9, 8, 2));
}

TEST(Loader, PadsAndDealsShardsAsPyTorchDoes) {
  const auto shards = [](int64_t samples, int64_t world_size, LoaderOptions options) {
    std::vector<Indices> orders;
    for (int64_t rank = 0; rank < world_size; ++rank) {
      options.shard = {.rank = rank, .world_size = world_size};
      orders.push_back(first_epoch(samples, options));
    }
    return orders;
  };
  using Orders = std::vector<Indices>;
  EXPECT_EQ(shards(10, 3, {}), (Orders{{0, 3, 6, 9}, {1, 4, 7, 0}, {2, 5, 8, 1}}));
  EXPECT_EQ(shards(10, 3, {.shuffle = true, .seed = 42}), (Orders{{2, 8, 0, 7}, {6, 4, 9, 2}, {1, 5, 3, 6}}));
  EXPECT_EQ(shards(2, 5, {.shuffle = true, .seed = 1}), (Orders{{1}, {0}, {1}, {0}, {1}}));
}

TEST(Loader, KeepsOrDropsAShortLastBatch) {
  Loader keeping = counting(5, {.batch_size = 2});
  EXPECT_THAT(batches_of(keeping), ElementsAre(Indices{0, 1}, Indices{2, 3}, Indices{4}));
  Loader dropping = counting(5, {.batch_size = 2, .drop_last = true});
  EXPECT_THAT(batches_of(dropping), ElementsAre(Indices{0, 1}, Indices{2, 3}));
  EXPECT_THAT(first_epoch(0, {.shuffle = true}), IsEmpty());
  EXPECT_THAT(first_epoch(3, {.batch_size = INT64_MAX}), ElementsAre(0, 1, 2));
}

TEST(Loader, RanksTakeSizeStepsAndCoverTheSet) {
  for (int64_t samples = 0; samples < 13; ++samples) {
    for (const int64_t world_size : {1, 2, 5}) {
      for (const bool drop_last : {false, true}) {
        std::set<int64_t> seen;
        for (int64_t rank = 0; rank < world_size; ++rank) {
          Loader loader = counting(
              samples,
              {.batch_size = 3, .shuffle = true, .drop_last = drop_last, .shard = {rank, world_size}});
          const std::vector<Indices> batches = batches_of(loader);
          EXPECT_EQ(std::ssize(batches), loader.size());
          for (const Indices& batch : batches) seen.insert(batch.begin(), batch.end());
        }
        EXPECT_TRUE(drop_last || std::ssize(seen) == samples);
      }
    }
  }
}

TEST(Loader, ForEvaluationGivesEachSampleOnce) {
  for (int64_t samples = 0; samples < 13; ++samples) {
    for (const int64_t world_size : {1, 2, 5}) {
      for (int64_t rank = 0; rank < world_size; ++rank) {
        const LoaderOptions options{
            .batch_size = 2, .shuffle = true, .drop_last = true, .shard = {rank, world_size}};
        Loader loader = counting(samples, options).for_evaluation();
        Indices share;
        for (int64_t index = rank; index < samples; index += world_size) share.push_back(index);
        EXPECT_EQ(epoch_of(loader), share);
        EXPECT_EQ(loader.size(), (share.size() + 1) / 2);
      }
    }
  }
}

TEST(Loader, ConvertsOnlyFloatingTensors) {
  const Tensor inputs = arange(6, {.dtype = DType::float32}).reshape({3, 2});
  Loader batches(TensorDataset({inputs, arange(3)}), {.batch_size = 3, .dtype = DType::float64});
  int count = 0;
  for (auto [x, y] : batches) {
    EXPECT_EQ(x.dtype(), DType::float64);
    EXPECT_EQ(y.dtype(), DType::int64);
    expect_same(x, inputs);
    ++count;
  }
  EXPECT_EQ(count, 1);
}

TEST(Loader, RefusesBadOptions) {
  expect_error([] { counting(3, {.batch_size = 0}); }, "batch_size is 0");
  expect_error([] { counting(3, {.shard = {.rank = 2, .world_size = 2}}); }, "rank 2 and world_size 2");
  expect_error([] { counting(3, {.shard = {.rank = -1}}); }, "rank -1");
  expect_error([] { counting(3, {.dtype = DType::int64}); }, "floating");
  expect_error([] { counting(3, {}).set_epoch(-1); }, "epoch is -1");
  expect_error([] { return Loader(nullptr); }, "null");
  expect_error([] { *counting(0, {}).begin(); }, "no batch left");
}

TEST(Dataset, StacksTheSamplesOfAUsersSet) {
  Loader loader(Computed([](int64_t i) -> Sample {
                  return {full({2}, 0.5 * static_cast<double>(i)), full({}, i), full({1}, i > 0)};
                }),
                {.batch_size = 2});
  const Batch batch = *loader.begin();
  const auto [x, y, mask] = batch.unpack<3>();
  expect_same(x, tensor({0.0, 0.0, 0.5, 0.5}).reshape({2, 2}));
  expect_same(y, tensor({0, 1}));
  expect_same(mask, tensor({false, true}).reshape({2, 1}));

  expect_error([&] { [[maybe_unused]] const auto [a, b] = batch; },
               "2 names were given, but it holds 3 tensors");
  expect_error([&] { batch.unpack<4>(); }, "4 names");
  expect_error([&] { batch[3]; }, "index 3 is out of range");
}

TEST(Dataset, NamesSamplesThatDoNotMatch) {
  const auto refused = [](const std::function<Sample(int64_t)>& make, const char* text) {
    expect_error([&] { Computed(make).get_batch(Indices{4, 1}); }, text);
  };
  refused([](int64_t i) -> Sample { return {ones({i})}; },
          "float32 [1] in sample 1, but float32 [4] in sample 4");
  refused([](int64_t i) { return Sample(std::vector<Tensor>(i, ones({}))); },
          "sample 1 has 1 tensors, but sample 4 has 4");
  refused([](int64_t) -> Sample { return {Tensor()}; }, "tensor 0 of sample 4 is undefined");
}

TEST(TensorDataset, GivesRowsOfEveryTensor) {
  const TensorDataset set({arange(6).reshape({2, 3}).transpose(0, 1), tensor({0.5, 1.5, 2.5})});
  EXPECT_EQ(set.describe(), "3 samples");
  const auto [row, value] = set.get(1);
  expect_same(row, tensor({1, 4}));
  expect_same(value, full({}, 1.5));
  const auto [rows, values] = set.get_batch(Indices{2, 0});
  expect_same(rows, tensor({2, 5, 0, 3}).reshape({2, 2}));
  expect_same(values, tensor({2.5, 0.5}));

  expect_error([&] { set.get(-1); }, "index -1 is out of range for 3 samples");
  expect_error([&] { set.get_batch({}); }, "no indices");
  expect_error([] { TensorDataset({ones({2}), ones({3, 1})}); }, "[2] and [3, 1]");
  expect_error([] { TensorDataset({ones({})}); }, "first dimension");
  expect_error([] { TensorDataset(std::vector<Tensor>{}); }, "no tensors");
}

TEST(TensorDataset, BatchesComeFromTheGetOfADerivedSet) {
  struct Backwards : TensorDataset {
    using TensorDataset::TensorDataset;
    Sample get(int64_t index) const override { return TensorDataset::get(size() - 1 - index); }
  };
  Loader loader(Backwards({arange(3)}), {.batch_size = 2});
  EXPECT_THAT(epoch_of(loader), ElementsAre(2, 1, 0));
}

}  // namespace
}  // namespace wick::test
