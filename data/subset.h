// Parts of a data set.
#pragma once

#include <array>
#include <concepts>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "wick/data/dataset.h"

namespace wick::detail {

std::vector<std::vector<int64_t>> split_indices(int64_t samples, std::span<const Scalar> lengths,
                                                uint64_t seed);

}  // namespace wick::detail

namespace wick::data {

class ImageDataset;

/// Sample i is sample `indices[i]` of the whole. A loader is as fast on it as on the whole.
class Subset final : public Dataset {
 public:
  template <std::derived_from<Dataset> Set>
  Subset(Set dataset, std::vector<int64_t> indices)
      : Subset(std::make_shared<const Set>(std::move(dataset)), std::move(indices)) {}
  Subset(std::shared_ptr<const Dataset> dataset, std::vector<int64_t> indices);

  int64_t size() const override;
  Sample get(int64_t index) const override;
  Batch get_batch(std::span<const int64_t> indices) const override;
  std::string describe() const override;

  const Dataset& dataset() const { return *dataset_; }
  const std::vector<int64_t>& indices() const { return *indices_; }

 private:
  std::shared_ptr<const Dataset> dataset_;
  std::shared_ptr<const std::vector<int64_t>> indices_;
};

/// `auto [train, val] = random_split(set, {0.8, 0.2});` The lengths are fractions that add up to 1, or counts
/// that add up to the set's size. The parts are those that PyTorch gives with a generator of this seed.
template <std::derived_from<Dataset> Set, size_t Parts>
std::array<Subset, Parts> random_split(Set dataset, const Scalar (&lengths)[Parts], uint64_t seed = 0) {
  const auto whole = std::make_shared<const Set>(std::move(dataset));
  std::vector<std::vector<int64_t>> parts = detail::split_indices(whole->size(), lengths, seed);
  return [&]<size_t... i>(std::index_sequence<i...>) {
    return std::array<Subset, Parts>{Subset(whole, std::move(parts[i]))...};
  }(std::make_index_sequence<Parts>());
}

/// `auto [train, val] = stratified_split(photos, 0.2);` The second part has `fraction` of each class, to the
/// nearest image, but at least one and never the last. With several labels for an image, the rarest
/// class chooses first, so the common ones may get more. Both parts keep the set's order.
std::array<Subset, 2> stratified_split(const ImageDataset& dataset, double fraction, uint64_t seed = 0);

}  // namespace wick::data
