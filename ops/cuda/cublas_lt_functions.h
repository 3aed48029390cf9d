// The functions of cuBLASLt that Wick calls. The first call loads the library.
#pragma once

#include <cublasLt.h>

#include "wick/tensor/cuda/nvidia_library.h"

#define WICK_CUBLAS_LT_FUNCTIONS(X)                  \
  X(cublas_lt, cublasLtCreate)                       \
  X(cublas_lt, cublasLtGetStatusName)                \
  X(cublas_lt, cublasLtGetStatusString)              \
  X(cublas_lt, cublasLtGetVersion)                   \
  X(cublas_lt, cublasLtMatmul)                       \
  X(cublas_lt, cublasLtMatmulAlgoGetHeuristic)       \
  X(cublas_lt, cublasLtMatmulDescCreate)             \
  X(cublas_lt, cublasLtMatmulDescDestroy)            \
  X(cublas_lt, cublasLtMatmulDescSetAttribute)       \
  X(cublas_lt, cublasLtMatmulPreferenceCreate)       \
  X(cublas_lt, cublasLtMatmulPreferenceDestroy)      \
  X(cublas_lt, cublasLtMatmulPreferenceSetAttribute) \
  X(cublas_lt, cublasLtMatrixLayoutCreate)           \
  X(cublas_lt, cublasLtMatrixLayoutDestroy)          \
  X(cublas_lt, cublasLtMatrixLayoutSetAttribute)

namespace wick::cuda {

WICK_CUBLAS_LT_FUNCTIONS(WICK_DEFER)

}  // namespace wick::cuda
