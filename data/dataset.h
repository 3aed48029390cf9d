// Data sets: numbered samples, each of which is any number of tensors.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "wick/data/batch.h"

namespace wick::data {

/// A set of your own overrides size() and get(). Keep both safe to call from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual Sample get(int64_t index) const = 0;
  /// The samples, stacked along a new first dimension. The default calls get() for each; a set that is held
  /// in memory overrides it to fill the batch at once.
  virtual Batch get_batch(std::span<const int64_t> indices) const;
  /// A few words for a log, such as "500 samples".
  virtual std::string describe() const;

 protected:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset(Dataset&&) = default;
  Dataset& operator=(const Dataset&) = default;
  Dataset& operator=(Dataset&&) = default;
};

/// Tensors in memory, on any device. Sample i is row i of each.
class TensorDataset : public Dataset {
 public:
  explicit TensorDataset(std::vector<Tensor> tensors);

  int64_t size() const override;
  Sample get(int64_t index) const override;
  Batch get_batch(std::span<const int64_t> indices) const override;

 private:
  std::vector<Tensor> tensors_;
};

}  // namespace wick::data
