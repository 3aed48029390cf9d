// Batches of a data set, in the order that PyTorch's DataLoader gives with a DistributedSampler.
#pragma once

#include <concepts>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "wick/data/dataset.h"
#include "wick/data/sampler.h"
#include "wick/data/shard.h"

namespace wick::data {

struct LoaderOptions {
  static constexpr uint64_t no_seed = uint64_t{1} << 63U;

  int64_t batch_size = 1;
  bool shuffle = false;
  /// Leaves out a last batch that is short.
  bool drop_last = false;
  /// With the epoch's number, it decides the order and every random choice in making a sample. Without one
  /// the loader takes that of the last manual_seed. Shards must share an order, so in a job they take rank
  /// 0's, and wait for it to make its loader. Shards outside a job cannot ask each other, and take 0.
  uint64_t seed = no_seed;
  Shard shard{};
  Device device{};
  /// What floating tensors are converted to. Others, such as labels, keep their type.
  std::optional<DType> dtype{};
  /// Threads that make batches ahead of the loop; with 0 the loop's thread makes them. By default image files
  /// get one for each CPU thread, up to 16, and whatever is in memory or runs code of yours gets none.
  std::optional<int64_t> num_workers{};
  /// Batches that each worker may be ahead.
  int64_t prefetch_factor = 2;
  /// Lets a GPU decode and resize an ImageFolder's JPEG files, unless cuda::settings().deterministic is set.
  /// Its pixels differ slightly from the CPU's.
  bool decode_on_gpu = true;
  /// Chooses each epoch's samples, in place of `shuffle`.
  std::optional<Sampler> sampler{};
  /// Makes a batch of its samples, in place of stacking them. Workers call it, if there are any.
  std::function<Batch(const std::vector<Sample>& samples)> collate_fn{};
  /// Changes each batch once it is on the device, as MixUp does. The loop's thread calls it. What it draws
  /// with rand() and the like depends only on the seed, the epoch, the batch and the rank.
  std::function<Batch(const Batch& batch)> batch_transform{};
};

// These are internal.
class Epoch;
struct BatchPlan;

/// Each loop over it is one epoch: `for (auto [x, y] : loader)`. The loop may be left at any time.
class Loader {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = int64_t;

    /// Throws what making this batch threw.
    Batch operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const;

   private:
    friend class Loader;
    explicit Iterator(std::shared_ptr<Epoch> epoch) : epoch_(std::move(epoch)) {}

    std::shared_ptr<Epoch> epoch_;
  };

  /// Keeps the data set. Wick's own sets are cheap to copy, as copies share their samples.
  template <std::derived_from<Dataset> Set>
  explicit Loader(Set dataset, const LoaderOptions& options = {})
      : Loader(std::make_shared<const Set>(std::move(dataset)), options) {}
  explicit Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options = {});

  const Dataset& dataset() const;
  /// The options, with the seed and the number of workers that are in use.
  const LoaderOptions& options() const;
  bool was_given_seed() const;
  /// The samples of an epoch on all ranks together: the sampler's number, or else the data set's.
  int64_t num_samples() const;
  /// The number of batches in an epoch.
  int64_t size() const;
  /// Chooses the next loop: its epoch, and the batch at which it starts. Epochs count from 0, and go up by
  /// themselves with each loop.
  void set_epoch(int64_t epoch, int64_t first_batch = 0);
  /// A loader with which the ranks together see each sample exactly once: in order, with no padding and no
  /// batch dropped. One rank may get a batch fewer than another, or none. It has no `sampler` and no
  /// `batch_transform`.
  [[nodiscard]] Loader for_evaluation() const;

  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

 private:
  std::shared_ptr<const BatchPlan> plan_;
  uint64_t epoch_ = 0;
  int64_t first_batch_ = 0;
};

}  // namespace wick::data
