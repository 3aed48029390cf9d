// One pass of a loader: its order, the workers that run ahead, and the copies to a GPU.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "wick/data/batch_maker.h"
#include "wick/data/loader.h"
#include "wick/data/prefetcher.h"
#include "wick/tensor/cuda.h"

namespace wick::data {

/// Who draws in a loader, besides the samples.
enum class Drawer : uint8_t { sampler = 1, collate_fn, batch_transform };

/// The start of that one's sequence, which lies further along a sample's than any sample draws.
inline RandomKey branch(RandomKey sample, Drawer drawer) {
  sample.draw += static_cast<uint64_t>(drawer) << 40U;
  return sample;
}

/// What all the epochs of a loader share.
struct BatchPlan {
  std::shared_ptr<const Dataset> dataset;
  /// Its `seed` and `num_workers` are set.
  LoaderOptions options;
  bool was_given_seed = false;
  std::shared_ptr<const BatchMaker> maker{};
  /// The maker's index of each sample. The maker sees through subsets.
  std::shared_ptr<const std::vector<int64_t>> indices{};
  std::optional<cuda::Stream> copy_stream{};
  bool pads_shards = true;

  int64_t samples_of_all_ranks() const;
  /// These count one epoch of this rank.
  int64_t samples() const;
  int64_t batches() const;
};

class Epoch {
 public:
  Epoch(std::shared_ptr<const BatchPlan> plan, uint64_t number, int64_t first_batch);
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;

  bool done() const { return batch_ >= batches_; }
  const Batch& current();
  void advance();

 private:
  std::vector<int64_t> choose_order() const;
  /// `place` counts this rank's samples.
  RandomKey key_at(int64_t place) const;
  std::vector<Tensor> prepare(int64_t batch) const;
  std::vector<Tensor> prepared();
  std::vector<Tensor> start_upload(std::vector<Tensor> tensors) const;
  Batch arrive_on_gpu();

  std::shared_ptr<const BatchPlan> plan_;
  uint64_t number_;
  std::vector<int64_t> order_;
  int64_t batches_;
  int64_t batch_;
  std::optional<Batch> current_;
  /// Whether `current_` has been through the batch_transform.
  bool is_transformed_ = false;
  /// The next batch, whose copy to the GPU has begun.
  std::optional<std::vector<Tensor>> on_the_way_;
  /// This member is last, so that its threads have ended before the rest goes.
  std::optional<Prefetcher> workers_;
};

}  // namespace wick::data
