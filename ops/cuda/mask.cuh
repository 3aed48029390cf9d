// ReLU masks on a GPU: element 8 i + j is bit j of byte i.
#pragma once

#include "wick/ops/cuda/columns.cuh"

namespace wick::cuda {

/// Applies the ReLU to the octet that starts at `first`. `mask` may be null.
__device__ __forceinline__ void relu_octet(float (&values)[octet], float six_from, uint8_t* mask,
                                           int64_t first) {
  unsigned bits = 0;
#pragma unroll
  for (int lane = 0; lane < octet; ++lane) {
    if (values[lane] <= 0) {
      values[lane] = 0;
    } else if (values[lane] >= six_from) {
      values[lane] = 6;
    } else {
      bits |= 1U << lane;
    }
  }
  if (mask != nullptr) mask[first / octet] = static_cast<uint8_t>(bits);
}

}  // namespace wick::cuda
