#include "wick/tensor/allocator.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <wick/wick.h>

#include <random>
#include <thread>

#include "tests/support/expect.h"

namespace wick::test {
namespace {

constexpr int64_t mebibyte = int64_t{1} << 20;

class LimitedMemory final : public MemorySource {
 public:
  LimitedMemory(int64_t capacity, bool is_lazy) : free_(capacity), is_lazy_(is_lazy) {}

  std::byte* acquire(int64_t bytes) override {
    if (bytes > free_) return nullptr;
    free_ -= bytes;
    auto* segment = static_cast<std::byte*>(std::aligned_alloc(CachingAllocator::alignment, bytes));
    sizes_[segment] = bytes;
    return segment;
  }

  void release(std::byte* segment) override {
    free_ += sizes_.extract(segment).mapped();
    std::free(segment);
  }

  bool is_lazy() const override { return is_lazy_; }

 private:
  int64_t free_;
  bool is_lazy_;
  std::map<std::byte*, int64_t> sizes_;
};

CachingAllocator with_capacity(int64_t bytes, bool is_lazy = false) {
  return {"test", std::make_unique<LimitedMemory>(bytes, is_lazy), true};
}

TEST(Allocator, ReusesSplitsAndMergesBlocks) {
  CachingAllocator pool = with_capacity(8 * mebibyte);
  pool.free(pool.allocate(8 * mebibyte));
  std::byte* first = pool.allocate(3 * mebibyte);
  std::byte* second = pool.allocate(3 * mebibyte);
  EXPECT_EQ(pool.stats().allocated, 6 * mebibyte);
  pool.free(first);
  pool.free(second);
  pool.free(pool.allocate(8 * mebibyte));
  EXPECT_EQ(pool.stats().system_allocations, 1);
  EXPECT_EQ(pool.stats().allocated, 0);
  EXPECT_EQ(pool.stats().peak_allocated, 8 * mebibyte);
}

TEST(Allocator, PrefersUsedMemoryToTheUntouchedEndOfALazySegment) {
  CachingAllocator pool = with_capacity(35 * mebibyte, true);
  std::byte* first = pool.allocate(4 * mebibyte);
  std::byte* second = pool.allocate(25 * mebibyte);
  EXPECT_EQ(pool.stats().reserved, 32 * mebibyte);
  pool.free(first);
  EXPECT_EQ(pool.allocate(2 * mebibyte), first);
  EXPECT_EQ(pool.allocate(3 * mebibyte), second + 25 * mebibyte);
  std::byte* third = pool.allocate(2 * mebibyte);
  // There is no room for another roomy segment, but there is for the block.
  std::byte* last = pool.allocate(2 * mebibyte);
  EXPECT_EQ(pool.stats().reserved, 34 * mebibyte);
  for (std::byte* block : {first, second, second + 25 * mebibyte, third, last}) pool.free(block);
}

TEST(Allocator, MergesLargeBlocksOfALazySourceAsItDoesSmallOnes) {
  for (const int64_t size : {4 * mebibyte, 300 * mebibyte}) {
    CachingAllocator pool = with_capacity(8 * size, true);
    std::byte* first = pool.allocate(size);
    pool.free(pool.allocate(size));
    pool.free(first);
    EXPECT_EQ(pool.allocate(2 * size), first);
    EXPECT_EQ(pool.stats().system_allocations, 1);
    pool.free(first);
  }
}

TEST(Allocator, EmptiesTheCacheBeforeGivingUp) {
  CachingAllocator pool = with_capacity(10 * mebibyte);
  pool.free(pool.allocate(6 * mebibyte));
  std::byte* large = pool.allocate(8 * mebibyte);
  expect_error([&] { pool.allocate(4 * mebibyte); },
               "test is out of memory: 4.0 MiB were asked for, with 8.0 MiB in tensors");
  pool.free(large);
}

TEST(Allocator, DropsSegmentsThatGrowingRequestsLeaveBehind) {
  CachingAllocator pool = with_capacity(4096 * mebibyte);
  for (int64_t size = 2; size <= 60; size += 2) pool.free(pool.allocate(size * mebibyte));
  EXPECT_LT(pool.stats().peak_reserved, 4 * (60 * mebibyte));
}

TEST(Allocator, NeverHandsOutOneByteTwice) {
  CachingAllocator pool = with_capacity(1024 * mebibyte);
  std::mt19937 random(1);
  std::map<std::byte*, int64_t> live;
  for (int step = 0; step < 5000; ++step) {
    if (live.size() > random() % 64) {
      pool.free(live.extract(std::next(live.begin(), static_cast<int>(random() % live.size()))).key());
      continue;
    }
    const auto size = static_cast<int64_t>(1 + random() % (1U << (random() % 23)));
    const auto [block, is_new] = live.emplace(pool.allocate(size), size);
    ASSERT_TRUE(is_new);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block->first) % CachingAllocator::alignment, 0);
    ASSERT_TRUE(block == live.begin() || std::prev(block)->first + std::prev(block)->second <= block->first);
    ASSERT_TRUE(std::next(block) == live.end() || block->first + size <= std::next(block)->first);
  }
  for (const auto& [data, size] : live) pool.free(data);
  pool.empty_cache();
  EXPECT_EQ(pool.stats().reserved, 0);
}

TEST(Memory, FiguresFollowTensors) {
  empty_cache();
  reset_peak_memory_stats();
  const MemoryStats before = memory_stats();
  Tensor view = zeros({mebibyte}).slice(0, 0, 1);
  EXPECT_EQ(memory_stats().allocated, before.allocated + 4 * mebibyte);
  view = {};
  empty_cache();
  EXPECT_EQ(memory_stats().allocated, before.allocated);
  EXPECT_EQ(memory_stats().reserved, before.reserved);
  EXPECT_EQ(memory_stats().peak_allocated, before.allocated + 4 * mebibyte);
  expect_error([] { empty({int64_t{1} << 55}); }, "cpu is out of memory");
}

TEST(Memory, EmptyingTheCacheReturnsThePagesBetweenTensors) {
  const Tensor before = full({mebibyte}, 1);
  Tensor between = full({4 * mebibyte}, 2);
  const Tensor after = full({mebibyte}, 3);
  const auto middle = (reinterpret_cast<uintptr_t>(between.data_ptr()) + 8 * mebibyte) / mebibyte * mebibyte;
  const auto is_resident = [&] {
    unsigned char state = 0;
    return mincore(reinterpret_cast<void*>(middle), 1, &state) == 0 && (state & 1) != 0;
  };
  between = {};
  EXPECT_TRUE(is_resident());
  empty_cache();
  EXPECT_FALSE(is_resident());
  EXPECT_EQ((before + after).sum().item<int64_t>(), 4 * mebibyte);
}

TEST(Memory, ServesSeveralThreads) {
  const int64_t before = memory_stats().allocated;
  const auto churn = [](int value) {
    for (int64_t size = 1; size < 500; ++size)
      ASSERT_EQ(full({size}, value).sum().item<int64_t>(), size * value);
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
  EXPECT_EQ(memory_stats().allocated, before);
}

}  // namespace
}  // namespace wick::test
