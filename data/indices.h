// The indices of samples: checking them, and following them through subsets.
#pragma once

#include <span>
#include <string_view>

#include "wick/data/dataset.h"
#include "wick/tensor/check.h"

namespace wick::data {

inline void check_indices(std::string_view op, std::span<const int64_t> indices, int64_t size) {
  if (indices.empty()) fail(op, "got no indices, but a batch needs at least one");
  for (const int64_t index : indices) {
    if (index < 0 || index >= size) fail(op, "index {} is out of range for {} samples", index, size);
  }
}

/// The set under any number of Subsets. `indices` into `dataset` are turned into indices into that set.
const Dataset& unwrap_subsets(const Dataset& dataset, std::span<int64_t> indices = {});

}  // namespace wick::data
