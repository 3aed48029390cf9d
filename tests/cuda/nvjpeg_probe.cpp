// nvjpeg-probe loads the real nvJPEG as a loader would, and finds each function that Wick calls.
#include <iostream>

#include "wick/data/images/cuda/nvjpeg_functions.h"

#define FIND(library, name) wick::cuda::find_function(wick::cuda::NvidiaLibrary::library, #name);

int main() {
  try {
    WICK_NVJPEG_FUNCTIONS(FIND)
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
