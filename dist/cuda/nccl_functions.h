// The functions of NCCL that Wick calls. The first call loads the library.
#pragma once

#include <nccl.h>

#include "wick/tensor/cuda/nvidia_library.h"

#define WICK_NCCL_FUNCTIONS(X)    \
  X(nccl, ncclAllGather)          \
  X(nccl, ncclAllReduce)          \
  X(nccl, ncclBroadcast)          \
  X(nccl, ncclCommAbort)          \
  X(nccl, ncclCommDestroy)        \
  X(nccl, ncclCommGetAsyncError)  \
  X(nccl, ncclCommInitRankConfig) \
  X(nccl, ncclGetErrorString)     \
  X(nccl, ncclGetLastError)       \
  X(nccl, ncclGetUniqueId)        \
  X(nccl, ncclGroupEnd)           \
  X(nccl, ncclGroupStart)         \
  X(nccl, ncclRecv)               \
  X(nccl, ncclReduceScatter)      \
  X(nccl, ncclSend)

namespace wick::dist {

WICK_NCCL_FUNCTIONS(WICK_DEFER)

}  // namespace wick::dist
