#include "wick/data/dataset.h"

#include <algorithm>
#include <typeinfo>

#include "wick/data/indices.h"
#include "wick/ops/index.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/creation.h"

namespace wick::data {

Batch Dataset::get_batch(std::span<const int64_t> indices) const {
  constexpr std::string_view op = "Dataset";
  check_indices(op, indices, size());
  std::vector<Sample> samples;
  samples.reserve(indices.size());
  for (const int64_t index : indices) {
    samples.push_back(get(index));
    if (samples.back().size() != samples.front().size()) {
      fail(op, "sample {} has {} tensors, but sample {} has {}", index, samples.back().size(), indices[0],
           samples.front().size());
    }
  }

  std::vector<Tensor> stacked;
  for (int64_t field = 0; field < samples.front().size(); ++field) {
    std::vector<Tensor> column;
    for (size_t i = 0; i < samples.size(); ++i) {
      const Tensor& tensor = samples[i][field];
      if (!tensor.defined()) fail(op, "tensor {} of sample {} is undefined", field, indices[i]);
      const Tensor& first = samples.front()[field];
      if (tensor.shape() != first.shape() || tensor.dtype() != first.dtype()) {
        fail(op, "tensor {} is {} {} in sample {}, but {} {} in sample {}; a batch needs them alike", field,
             tensor.dtype(), tensor.shape(), indices[i], first.dtype(), first.shape(), indices[0]);
      }
      column.push_back(tensor);
    }
    stacked.push_back(stack(column));
  }
  return Batch(std::move(stacked));
}

std::string Dataset::describe() const { return fmt::format("{} samples", size()); }

TensorDataset::TensorDataset(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {
  constexpr std::string_view op = "TensorDataset";
  if (tensors_.empty()) fail(op, "got no tensors, but needs at least one");
  for (const Tensor& tensor : tensors_) {
    check_defined(op, {"a tensor", tensor});
    if (tensor.dim() == 0)
      fail(op, "a tensor has the shape [], but needs a first dimension that counts samples");
    if (tensor.size(0) != tensors_[0].size(0)) {
      fail(op, "tensors {} and {} differ in their first dimension, which counts samples", tensors_[0].shape(),
           tensor.shape());
    }
  }
}

int64_t TensorDataset::size() const { return tensors_[0].size(0); }

Sample TensorDataset::get(int64_t index) const {
  check_indices("TensorDataset", {&index, 1}, size());
  std::vector<Tensor> rows;
  rows.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) rows.push_back(tensor.select(0, index));
  return Sample(std::move(rows));
}

Batch TensorDataset::get_batch(std::span<const int64_t> indices) const {
  // A derived set may have a get() of its own, which picking rows would pass by.
  if (typeid(*this) != typeid(TensorDataset)) return Dataset::get_batch(indices);
  check_indices("TensorDataset", indices, size());
  const Tensor index = empty({std::ssize(indices)}, {.dtype = DType::int64});
  std::ranges::copy(indices, index.data<int64_t>());
  std::vector<Tensor> rows;
  rows.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) rows.push_back(index_select(tensor, 0, index.to(tensor.device())));
  return Batch(std::move(rows));
}

}  // namespace wick::data
