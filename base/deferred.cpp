#include "wick/base/deferred.h"

#include <dlfcn.h>

#include "wick/base/check.h"

namespace wick::io {

void* open_library(const SharedLibrary& library) {
  void* handle = dlopen(library.file.c_str(), RTLD_LAZY);
  if (handle == nullptr) {
    fail(library.title,
         "{} needs {}, but it cannot be loaded ({}); install it, or add its folder to LD_LIBRARY_PATH",
         library.user, library.file, dlerror());
  }
  return handle;
}

void* find_function(const SharedLibrary& library, const char* name) {
  void* function = dlsym(open_library(library), name);
  if (function == nullptr) {
    fail(library.title, "{} needs {}, but the library lacks it ({}); install a newer one", library.user, name,
         dlerror());
  }
  return function;
}

}  // namespace wick::io
