// Joining what the ranks know of their own samples. Every rank must make each call.
#pragma once

#include <vector>

#include "wick/train/metrics.h"

namespace wick::training {

/// All ranks' `rows` [n, width], which are on the CPU, in the order of the ranks. Each has its own n.
Tensor cat_over_ranks(const dist::World& world, const Tensor& rows);

/// The `count` most confident of all ranks' mistakes. The indices of `own` count this rank's samples, and
/// those of the result count the whole set's.
std::vector<Mistake> most_confident(const dist::World& world, std::vector<Mistake> own, int64_t count);

}  // namespace wick::training
