// cuBLASLt, cuDNN, NCCL and nvJPEG are loaded at their first call, since loading them takes much memory that
// a run on the CPU would never use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace wick::cuda {

enum class NvidiaLibrary : uint8_t { cublas_lt, cudnn, nccl, nvjpeg };

/// Loads the library if need be. Throws if that fails, or if it lacks the function.
void* find_function(NvidiaLibrary library, const char* name);

/// A string as a template argument.
template <size_t size>
struct FunctionName {
  constexpr FunctionName(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size]{};
};

template <NvidiaLibrary library, FunctionName name, class Signature>
struct Deferred;

template <NvidiaLibrary library, FunctionName name, class Result, class... Parameters>
struct Deferred<library, name, Result(Parameters...)> {
  static Result call(Parameters... arguments) {
    static const auto function =
        reinterpret_cast<Result (*)(Parameters...)>(find_function(library, name.text));
    return function(arguments...);
  }
};

}  // namespace wick::cuda

/// Hides the library's function, within a namespace, behind one of the same name and type that loads it. A
/// call of a function that is not deferred fails to link.
#define WICK_DEFER(library, name) \
  inline constexpr auto name =    \
      &::wick::cuda::Deferred<::wick::cuda::NvidiaLibrary::library, #name, decltype(::name)>::call;
