// What a batch costs a GPU, as the emulator counts it.
#include <gtest/gtest.h>

#include "tests/cuda_emulator/emulator.h"
#include "tests/data/transforms/batches.h"
#include "wick/tensor/memory.h"

namespace wick::test {
namespace {

using namespace data;

const Device gpu = Device::cuda();
const std::vector<int64_t> indices = {7, 1, 3, 2};
/// For each sample, its label, its index and its parameters.
constexpr int64_t parcel_bytes = int64_t{4} * 96;
const Compose augment({Pad(4), RandomCrop(32), RandomHorizontalFlip(), ToTensor(), imagenet_normalize});

// They need the allocator's cache, without which every free waits, so they have a run of their own.
using Traffic = testing::TestWithParam<DType>;
INSTANTIATE_TEST_SUITE_P(, Traffic, testing::Values(DType::float32, DType::bfloat16), [](const auto& info) {
  return "cuda_cached_" + std::string(to_string(info.param));
});

/// A batch after the first must be one launch, with no waiting. It returns the bytes sent.
int64_t bytes_for_a_batch(const BatchMaker& maker) {
  make_batch(maker, indices, gpu);
  cuda::Stream::current(gpu).synchronize();
  emulator::reset_counters();
  make_batch(maker, indices, gpu);
  const emulator::Counters counters = emulator::counters();
  EXPECT_EQ(counters.kernel_launches, 1);
  EXPECT_EQ(counters.host_synchronisations + counters.pageable_copies, 0);
  EXPECT_EQ(counters.bytes_within_device + counters.bytes_to_host, 0);
  return counters.bytes_to_device;
}

TEST_P(Traffic, AResidentSetIsSentOnceAndABatchIsOneSmallCopy) {
  for (const Transform& transform : {augment, Compose({ToTensor(), Resize(56)})}) {
    emulator::reset_counters();
    const auto maker = maker_for(in_memory({8, 3, 32, 32}, transform), gpu, GetParam());
    EXPECT_EQ(emulator::counters().bytes_to_device, 8 * 3 * 32 * 32);
    EXPECT_EQ(prepare(*maker, indices, gpu).size(), 1);
    EXPECT_EQ(bytes_for_a_batch(*maker), parcel_bytes);
  }
}

TEST_P(Traffic, FilesTravelAsCroppedBytes) {
  const Compose transform({RandomResizedCrop(10), RandomHorizontalFlip(), ToTensor(), imagenet_normalize});
  const auto maker = maker_for(Files(std::vector(8, Shape{3, 20, 30}), transform), gpu, GetParam());
  EXPECT_EQ(bytes_for_a_batch(*maker), int64_t{4} * 3 * 10 * 10 + parcel_bytes);
}

TEST_P(Traffic, ASetThatWouldCrowdTheCardStaysOnTheHost) {
  const ImageDataset dataset(zeros({4096, 3, 32, 32}, {.dtype = DType::uint8}), labels_for(4096), augment);
  empty_cache(gpu);
  emulator::Settings small = emulator::settings();
  small.capacity = memory_stats(gpu).reserved + (int64_t{64} << 20);
  const emulator::Scope scope(small);
  const auto maker = maker_for(dataset, gpu, GetParam());
  EXPECT_EQ(bytes_for_a_batch(*maker), int64_t{4} * 3 * 32 * 32 + parcel_bytes);
}

}  // namespace
}  // namespace wick::test
