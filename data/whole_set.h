// Seeing through subsets.
#pragma once

#include <span>

#include "wick/data/dataset.h"

namespace wick::data {

/// The set under any number of Subsets. `indices` into `dataset` are turned into indices into that set.
const Dataset& whole_set(const Dataset& dataset, std::span<int64_t> indices = {});

}  // namespace wick::data
