// wick-libraries loads NVIDIA's libraries as a run on a GPU would, finds each function that Wick calls, and
// prints the libraries' paths. It needs no GPU.
#include <dlfcn.h>

#include <iostream>
#include <set>
#include <string>

#include "tests/cuda/nvidia_functions.h"
#include "wick/ops/gpu_libraries.h"

namespace {

std::string file_of(void* function) {
  Dl_info place{};
  dladdr(function, &place);
  return place.dli_fname;
}

}  // namespace

#define FILE_OF(library, name) file_of(wick::cuda::find_function(wick::cuda::NvidiaLibrary::library, #name)),

int main() {
  try {
    std::cout << wick::cuda::describe_libraries() << '\n';
    for (const std::string& file : std::set<std::string>{WICK_NVIDIA_FUNCTIONS(FILE_OF)})
      std::cout << file << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
