#include "wick/tensor/cuda/nvidia_library.h"

#include <cuda_runtime_api.h>

namespace wick::cuda {
namespace {

io::SharedLibrary file_of(NvidiaLibrary library) {
  constexpr const char* user = "the GPU";
  const std::string major = std::to_string(CUDART_VERSION / 1000);
  if (library == NvidiaLibrary::cudnn) return {"cuDNN", "libcudnn.so.9", user};
  if (library == NvidiaLibrary::nccl) return {"NCCL", "libnccl.so.2", user};
  if (library == NvidiaLibrary::nvjpeg) return {"nvJPEG", "libnvjpeg.so." + major, user};
  return {"cuBLASLt", "libcublasLt.so." + major, user};
}

}  // namespace

void* find_function(NvidiaLibrary library, const char* name) {
  // cuDNN loads cuBLASLt by itself, but does not search the folders that this program does.
  if (library == NvidiaLibrary::cudnn) io::open_library(file_of(NvidiaLibrary::cublas_lt));
  return io::find_function(file_of(library), name);
}

}  // namespace wick::cuda
