// Batches on their way to a GPU.
#include "tests/cuda/gpu_test.h"
#include "tests/data/counting.h"
#include "wick/data/image_dataset.h"

namespace wick::test {
namespace {

using namespace data;
using GpuLoader = GpuTest;

/// Nothing is read before the end, and each batch is dropped at once, so a missing wait or an early reuse of
/// memory shows.
Tensor doubled_epoch(const std::shared_ptr<const Dataset>& set, LoaderOptions options) {
  options.batch_size = 3;
  options.shuffle = true;
  std::vector<Tensor> results;
  for (auto [x, y] : Loader(set, options)) {
    EXPECT_EQ(x.device(), options.device);
    results.push_back(flatten(x, 1) * 2 + y.unsqueeze(1));
  }
  return cat(results, 0);
}

TEST_F(GpuLoader, GivesTheBatchesOfTheCpu) {
  const Tensor labels = arange(20);
  const Tensor pixels = randint(0, 256, {20, 3, 6, 6}, {DType::uint8});
  const Transform crop = Compose({RandomCrop(4), RandomHorizontalFlip(), ToTensor()});
  const Transform on_the_host = Compose({Lambda([](const Tensor& image) { return image; }), crop});
  const std::vector<std::shared_ptr<const Dataset>> sets = {
      std::make_shared<TensorDataset>(std::vector{rand({5, 20}).transpose(0, 1), labels}),
      std::make_shared<ImageDataset>(pixels, labels, crop),
      std::make_shared<ImageDataset>(pixels, labels, on_the_host)};
  for (const auto& set : sets) {
    const Tensor expected = doubled_epoch(set, {});
    for (const int64_t workers : {0, 2})
      expect_close(doubled_epoch(set, {.device = gpu, .num_workers = workers}), expected);
    const cuda::StreamGuard side_stream{cuda::Stream(gpu)};
    expect_close(doubled_epoch(set, {.device = gpu, .num_workers = 2}), expected);
  }
}

TEST_F(GpuLoader, ServesASetThatIsOnTheGpuAlready) {
  const TensorDataset set({arange(7, {.device = gpu})});
  for (const Device device : {gpu, Device::cpu()}) {
    Loader loader(set, {.batch_size = 4, .device = device});
    EXPECT_EQ((*loader.begin())[0].device(), device);
    EXPECT_EQ(epoch_of(loader), (Indices{0, 1, 2, 3, 4, 5, 6}));
  }
}

TEST_F(GpuLoader, SkipsABatchThatIsOnItsWay) {
  Loader loader = counting(40, {.device = gpu, .num_workers = 2});
  int64_t expected = 0;
  for (auto batch = loader.begin(); batch != Loader::end(); ++batch, ++expected) {
    if (expected % 3 != 0) continue;
    EXPECT_EQ((*batch)[0].item<int64_t>(), expected);
  }
  EXPECT_EQ(expected, 40);
}

}  // namespace
}  // namespace wick::test
