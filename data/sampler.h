// Samplers, which choose the samples of each epoch for a loader.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// The order of a whole epoch. Every rank makes the same one, and the loader deals it out to them.
class Sampler {
 public:
  /// `order` returns `num_samples` indices into the data set, which may repeat. In a loader, what it draws
  /// with randperm() and the like depends only on the loader's seed and the epoch.
  Sampler(int64_t num_samples, std::function<std::vector<int64_t>(int64_t epoch)> order);

  /// The number of samples in an epoch, on all ranks together.
  int64_t size() const { return num_samples_; }
  std::vector<int64_t> operator()(int64_t epoch) const;
  /// The size that the data set must have, if the sampler suits only one.
  std::optional<int64_t> dataset_size() const { return dataset_size_; }

 protected:
  std::optional<int64_t> dataset_size_;

 private:
  int64_t num_samples_;
  std::function<std::vector<int64_t>(int64_t)> order_;
};

struct WeightedRandomSamplerOptions {
  bool replacement = true;
};

/// Draws sample i with a chance in proportion to `weights[i]`. There is a weight for each sample of the set.
struct WeightedRandomSampler : Sampler {
  WeightedRandomSampler(const Tensor& weights, int64_t num_samples,
                        const WeightedRandomSamplerOptions& options = {});
};

}  // namespace wick::data
