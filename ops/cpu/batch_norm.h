// The last step of batch norm's statistics on the CPU, for any kernel that has gathered the sums.
#pragma once

#include "wick/ops/kernels/batch_norm.h"

namespace wick::cpu {

/// Does what BatchNormKernels::statistics does, given `sums` [2, channels]: those of each channel's `count`
/// deviations from its `pilot`, and of their squares. A pilot that is near the mean keeps a large mean from
/// cancelling a small variance. C is float or double.
template <class C>
void finish_statistics(int64_t count, int64_t channels, const C* pilot, const double* sums,
                       const Tensor& mean, const Tensor& var, const RunningStatistics& running);

}  // namespace wick::cpu
