// cuBLASLt, cuDNN, NCCL and nvJPEG are loaded at their first call, since loading them takes much memory that
// a run on the CPU would never use.
#pragma once

#include <cstdint>

#include "wick/base/deferred.h"

namespace wick::cuda {

enum class NvidiaLibrary : uint8_t { cublas_lt, cudnn, nccl, nvjpeg };

/// Loads the library if need be. Throws if that fails, or if it lacks the function.
void* find_function(NvidiaLibrary library, const char* name);

template <NvidiaLibrary library>
void* find_in(const char* name) {
  return find_function(library, name);
}

}  // namespace wick::cuda

#define WICK_DEFER(library, name) \
  WICK_DEFER_TO(::wick::cuda::find_in<::wick::cuda::NvidiaLibrary::library>, name)
