// Taking a batch in parts, for the gradients of a batch that does not fit in memory:
//
//   optimizer.zero_grad();
//   const Tensor loss = training::accumulate_gradients(
//       4, [&](const Tensor& x, const Tensor& y) { return cross_entropy(model(x), y); }, images, labels);
//   optimizer.step();
#pragma once

#include <concepts>
#include <functional>
#include <utility>
#include <vector>

#include "wick/tensor/tensor.h"

namespace wick::training {

namespace detail {

Tensor accumulate_gradients(int64_t parts, const std::function<Tensor(const std::vector<Tensor>&)>& loss_of,
                            const std::vector<Tensor>& batch);

}  // namespace detail

/// Cuts each tensor of `batch` into `parts` along its first dimension, or into single samples if it has
/// fewer. `loss_of` gives the mean loss of one part, which is weighted by that part's share and run backward.
/// Only the last pass reduces over the ranks. Returns the mean loss of the batch, detached.
template <class Loss>
Tensor accumulate_gradients(int64_t parts, Loss&& loss_of, const std::same_as<Tensor> auto&... batch) {
  const auto call = [&]<size_t... i>(const std::vector<Tensor>& part, std::index_sequence<i...>) -> Tensor {
    return loss_of(part[i]...);
  };
  return detail::accumulate_gradients(parts,
                                      [&](const std::vector<Tensor>& part) {
                                        return call(part, std::make_index_sequence<sizeof...(batch)>());
                                      },
                                      {batch...});
}

}  // namespace wick::training
