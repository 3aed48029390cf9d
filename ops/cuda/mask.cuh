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

/// Loads an octet of a gradient, taken back through the ReLU unless `mask` is null.
template <class T>
__device__ __forceinline__ void load_masked(const T* grad, const uint8_t* mask, int64_t first, int64_t end,
                                            float (&values)[octet]) {
  const unsigned bits = mask == nullptr ? ~0U : mask[first / octet];
  load(grad, first, end, values);
#pragma unroll
  for (int lane = 0; lane < octet; ++lane) values[lane] = (bits >> lane & 1U) != 0 ? values[lane] : 0;
}

}  // namespace wick::cuda
