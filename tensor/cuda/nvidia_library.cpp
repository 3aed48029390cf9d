#include "wick/tensor/cuda/nvidia_library.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "wick/tensor/check.h"

namespace wick::cuda {
namespace {

struct File {
  const char* title;
  std::string name;
};

File file_of(NvidiaLibrary library) {
  if (library == NvidiaLibrary::cudnn) return {"cuDNN", "libcudnn.so.9"};
  if (library == NvidiaLibrary::nccl) return {"NCCL", "libnccl.so.2"};
  if (library == NvidiaLibrary::nvjpeg)
    return {"nvJPEG", fmt::format("libnvjpeg.so.{}", CUDART_VERSION / 1000)};
  return {"cuBLASLt", fmt::format("libcublasLt.so.{}", CUDART_VERSION / 1000)};
}

/// The library is never closed, so opening it again only finds it.
void* open(NvidiaLibrary library) {
  // cuDNN loads cuBLASLt by itself, but does not search the folders that this program does.
  if (library == NvidiaLibrary::cudnn) open(NvidiaLibrary::cublas_lt);
  const File file = file_of(library);
  void* handle = dlopen(file.name.c_str(), RTLD_LAZY);
  if (handle == nullptr) {
    fail(file.title,
         "the GPU needs {}, but it cannot be loaded ({}); install it, or add its folder to LD_LIBRARY_PATH",
         file.name, dlerror());
  }
  return handle;
}

}  // namespace

void* find_function(NvidiaLibrary library, const char* name) {
  void* function = dlsym(open(library), name);
  if (function == nullptr)
    fail(file_of(library).title, "the GPU needs {}, but the library lacks it ({}); install a newer one", name,
         dlerror());
  return function;
}

}  // namespace wick::cuda
