// How a loader turns indices into a batch: one part on the host, and one on the device.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "wick/data/image_source.h"
#include "wick/tensor/check.h"
#include "wick/tensor/philox.h"

namespace wick::data {

/// The samples of one batch.
struct BatchIndices {
  std::span<const int64_t> indices;
  /// For each sample, the start of its own random sequence; see OwnSequence.
  std::span<const RandomKey> keys;
};

/// Makes an uninitialised row-major CPU tensor, which is pinned if it is bound for a GPU.
using Staging = std::function<Tensor(const Shape& shape, DType dtype)>;

class BatchMaker {
 public:
  BatchMaker() = default;
  virtual ~BatchMaker() = default;
  BatchMaker(const BatchMaker&) = delete;
  BatchMaker& operator=(const BatchMaker&) = delete;

  /// Makes the tensors that must travel to the device. Any thread may call it, several at once. A tensor that
  /// is `staging`'s, or a dense view of one, travels without a further copy, and one that is on the device
  /// must be complete. When the device is the CPU, they are the batch.
  virtual std::vector<Tensor> prepare(const BatchIndices& samples, const Staging& staging) const = 0;
  /// The batch, from those tensors once they are on a GPU. It only queues work, on the current stream.
  virtual Batch finish(std::vector<Tensor> arrived) const { return Batch(std::move(arrived)); }
  /// Whether prepare() is slow enough to deserve threads of its own, and known to be safe on them.
  virtual bool wants_workers() const { return false; }
};

/// Floating images come as `dtype`, channels-last. It throws at once if it can tell that the transform will
/// fail on an image among `indices`, or will give them different sizes though they `share_batches`.
std::unique_ptr<BatchMaker> image_batch_maker(const ImageDataset& dataset, std::span<const int64_t> indices,
                                              Device device, std::optional<DType> dtype,
                                              bool share_batches = true, bool decode_on_gpu = true);

/// Returns `work()`, and puts the image's name into any error that it throws.
template <class Work>
auto with_image_name(const ImageSource& source, int64_t index, const Work& work) try {
  return work();
} catch (const std::exception& error) {
  std::throw_with_nested(Error(fmt::format("Loader: {}: {}", source.name(index), error.what())));
}

}  // namespace wick::data
