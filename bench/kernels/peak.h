// What the CPU can do at best, on Wick's threads and with the instructions that Wick may use.
#pragma once

#include "wick/tensor/dtype.h"

namespace wick::bench {

/// Of multiply-adds in registers. bfloat16 counts AMX's tiles, or else dot products, or else float32.
double cpu_peak_flops(DType dtype);
/// Read and written a second, over arrays that are far larger than a cache.
double cpu_peak_bytes();

}  // namespace wick::bench
