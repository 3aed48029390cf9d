// Reductions whose last block merges the others' results.
#include "tests/cuda/gpu_test.h"

namespace wick::test {
namespace {

using ColumnSums = GpuTest;

// Whole numbers sum exactly. Each round has other values, so a result that is merged too early shows.
TEST_F(ColumnSums, AreExactForEveryWayInWhichBlocksShareChannels) {
  const Shape shapes[] = {{1, 40'000, 1}, {1, 9000, 3},  {2, 700, 24}, {1, 1500, 64}, {1, 400, 192},
                          {1, 90, 264},   {2, 200, 100}, {3, 120, 77}, {1, 70, 301},  {260, 33, 33}};
  for (const Shape& shape : shapes) {
    for (int round = 0; round < 2; ++round) {
      const Tensor x = randint(-8, 9, shape).to(DType::float32);
      expect_same(x.to(gpu).sum(1), x.sum(1));
    }
  }
}

TEST_F(ColumnSums, RunOnTwoStreamsAtOnce) {
  const cuda::Stream streams[] = {cuda::Stream(gpu), cuda::Stream(gpu)};
  const Tensor x = randint(-8, 9, {1000, 64}).to(DType::float32);
  const Tensor there = x.to(gpu);
  synchronize(gpu);
  std::vector<Tensor> sums;
  for (int i = 0; i < 8; ++i) {
    const cuda::StreamGuard guard(streams[i % 2]);
    sums.push_back((there * i).sum(0));
  }
  synchronize(gpu);
  for (int i = 0; i < 8; ++i) expect_same(sums[i], x.sum(0) * i);
}

}  // namespace
}  // namespace wick::test
