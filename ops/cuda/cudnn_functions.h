// The functions of cuDNN that Wick calls. The first call loads the library.
#pragma once

#include <cudnn.h>

#include "wick/tensor/cuda/nvidia_library.h"

#define WICK_CUDNN_FUNCTIONS(X)                     \
  X(cudnn, cudnnBackendCreateDescriptor)            \
  X(cudnn, cudnnBackendDestroyDescriptor)           \
  X(cudnn, cudnnBackendExecute)                     \
  X(cudnn, cudnnBackendFinalize)                    \
  X(cudnn, cudnnBackendGetAttribute)                \
  X(cudnn, cudnnBackendSetAttribute)                \
  X(cudnn, cudnnBatchNormalizationBackward)         \
  X(cudnn, cudnnBatchNormalizationForwardInference) \
  X(cudnn, cudnnBatchNormalizationForwardTraining)  \
  X(cudnn, cudnnCreate)                             \
  X(cudnn, cudnnCreatePoolingDescriptor)            \
  X(cudnn, cudnnCreateTensorDescriptor)             \
  X(cudnn, cudnnDestroyPoolingDescriptor)           \
  X(cudnn, cudnnDestroyTensorDescriptor)            \
  X(cudnn, cudnnGetErrorString)                     \
  X(cudnn, cudnnGetLastErrorString)                 \
  X(cudnn, cudnnGetVersion)                         \
  X(cudnn, cudnnPoolingBackward)                    \
  X(cudnn, cudnnPoolingForward)                     \
  X(cudnn, cudnnSetPooling2dDescriptor)             \
  X(cudnn, cudnnSetStream)                          \
  X(cudnn, cudnnSetTensor4dDescriptor)              \
  X(cudnn, cudnnSoftmaxBackward)                    \
  X(cudnn, cudnnSoftmaxForward)

namespace wick::cuda {

WICK_CUDNN_FUNCTIONS(WICK_DEFER)

}  // namespace wick::cuda
