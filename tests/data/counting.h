// Small sets whose samples tell their index, for the tests of the loader.
#pragma once

#include <functional>
#include <vector>

#include "wick/data/loader.h"
#include "wick/tensor/creation.h"

namespace wick::test {

using Indices = std::vector<int64_t>;

/// Each sample is its own index.
inline data::Loader counting(int64_t samples, const data::LoaderOptions& options) {
  return data::Loader(data::TensorDataset({arange(samples)}), options);
}

/// A user's set, which knows nothing of batches.
struct Computed : data::Dataset {
  explicit Computed(std::function<data::Sample(int64_t)> make, int64_t samples = 5)
      : make(std::move(make)), samples(samples) {}
  int64_t size() const override { return samples; }
  data::Sample get(int64_t index) const override { return make(index); }

  std::function<data::Sample(int64_t)> make;
  int64_t samples;
};

inline std::vector<Indices> batches_of(data::Loader& loader) {
  std::vector<Indices> batches;
  for (const data::Batch& batch : loader) batches.push_back(batch[0].to_vector<int64_t>());
  return batches;
}

inline Indices epoch_of(data::Loader& loader) {
  Indices order;
  for (const Indices& batch : batches_of(loader)) order.insert(order.end(), batch.begin(), batch.end());
  return order;
}

}  // namespace wick::test
