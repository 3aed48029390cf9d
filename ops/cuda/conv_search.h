// Finding the algorithm for a convolution that this process has not met before.
#pragma once

#include "wick/ops/cuda/conv_algorithm.h"
#include "wick/ops/cuda/plan_cache.h"

namespace wick::cuda {

/// For each form of a problem. PyTorch times ten.
inline constexpr size_t plans_to_time = 12;

/// The fastest on `tensors`, of which it may overwrite a result that is not added to. That is the heuristic's
/// first choice wherever timing is ruled out or not worth it.
ConvAlgorithm choose_algorithm(const Cudnn& cudnn, const ConvProblem& problem, const ConvTensors& tensors,
                               const PlanCache& cache);

}  // namespace wick::cuda
