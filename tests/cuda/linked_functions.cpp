// Takes the place of nvidia_library.cpp in the tests' Wick, where the linker binds each function to the
// emulator.
#include <map>
#include <string_view>

#include "tests/cuda/nvidia_functions.h"

#if WICK_HAS_NVJPEG
#include "wick/data/images/cuda/nvjpeg_functions.h"
#else
#define WICK_NVJPEG_FUNCTIONS(X)
#endif

#define ENTRY(library, name) {#name, reinterpret_cast<void*>(&::name)},

void* wick::cuda::find_function(NvidiaLibrary /*library*/, const char* name) {
  // Never destroyed, as static destructors may still make a first call.
  static const auto* const functions =
      new std::map<std::string_view, void*>{WICK_NVIDIA_FUNCTIONS(ENTRY) WICK_NVJPEG_FUNCTIONS(ENTRY)};
  return functions->at(name);
}
