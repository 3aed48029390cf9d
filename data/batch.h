// The tensors of one sample, or of a batch of samples.
#pragma once

#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::data {

/// Any number of tensors. Name two with `auto [x, y] = batch`, and another count with
/// `auto [x, mask, y] = batch.unpack<3>()`. Both throw if the count is wrong.
class Batch {
 public:
  Batch(std::initializer_list<Tensor> tensors) : tensors_(tensors) {}
  explicit Batch(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}

  /// The number of tensors, not of samples.
  int64_t size() const { return static_cast<int64_t>(tensors_.size()); }
  const Tensor& operator[](int64_t index) const;
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

  template <size_t Count>
  std::array<Tensor, Count> unpack() const {
    check_count(Count);
    std::array<Tensor, Count> tensors;
    for (size_t i = 0; i < Count; ++i) tensors[i] = tensors_[i];
    return tensors;
  }

  /// `auto [x, y]` calls this.
  template <size_t Index>
  Tensor get() const {
    check_count(2);
    return tensors_[Index];
  }

 private:
  void check_count(size_t names) const;

  std::vector<Tensor> tensors_;
};

/// A sample is a batch without the leading dimension that counts samples.
using Sample = Batch;

}  // namespace wick::data

template <>
struct std::tuple_size<wick::data::Batch> : std::integral_constant<size_t, 2> {};
template <size_t Index>
struct std::tuple_element<Index, wick::data::Batch> {
  using type = wick::Tensor;
};
