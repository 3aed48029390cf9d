// Shared libraries that are loaded at their first call, so that a program that never needs one neither waits
// for it nor requires it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

namespace wick::io {

struct SharedLibrary {
  /// It opens the errors.
  const char* title;
  /// Such as "libheif.so.1".
  std::string file;
  /// Who needs it, such as "the GPU".
  const char* user;
};

/// Throws if that fails. The library is never closed, so opening it again only finds it.
void* open_library(const SharedLibrary& library);
/// Also throws if the library lacks the function.
void* find_function(const SharedLibrary& library, const char* name);

/// A string as a template argument.
template <size_t size>
struct FunctionName {
  constexpr FunctionName(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size]{};
};

template <void* (*find)(const char* name), FunctionName name, class Signature>
struct Deferred;

template <void* (*find)(const char* name), FunctionName name, class Result, class... Parameters>
struct Deferred<find, name, Result(Parameters...)> {
  static Result call(Parameters... arguments) {
    static const auto function = reinterpret_cast<Result (*)(Parameters...)>(find(name.text));
    return function(arguments...);
  }
};

}  // namespace wick::io

/// Hides a library's function, within a namespace, behind one of the same name and type that gets it from
/// `find`. A call of a function that is not deferred fails to link.
#define WICK_DEFER_TO(find, name) \
  inline constexpr auto name = &::wick::io::Deferred<find, #name, decltype(::name)>::call;
