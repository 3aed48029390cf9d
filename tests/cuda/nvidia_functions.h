// Every function of NVIDIA's libraries that this build of Wick calls, but for nvJPEG's, which a host may
// lack.
#pragma once

#include "wick/ops/cuda/cublas_lt_functions.h"
#include "wick/ops/cuda/cudnn_functions.h"

#if WICK_HAS_NCCL
#include "wick/dist/cuda/nccl_functions.h"
#else
#define WICK_NCCL_FUNCTIONS(X)
#endif

#define WICK_NVIDIA_FUNCTIONS(X) WICK_CUBLAS_LT_FUNCTIONS(X) WICK_CUDNN_FUNCTIONS(X) WICK_NCCL_FUNCTIONS(X)
