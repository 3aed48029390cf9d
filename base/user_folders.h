// Folders that the user's environment names.
#pragma once

#include <filesystem>

#include "wick/base/text.h"

namespace wick::io {

/// The path that a variable holds, with a leading ~ as the home folder. It is empty if the variable is not
/// set.
inline std::filesystem::path path_in(const char* variable) {
  std::string path = environment(variable);
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, environment("HOME"));
  return path;
}

/// `name` under $XDG_CACHE_HOME or ~/.cache. It is empty if there is no home.
inline std::filesystem::path in_user_cache(const std::filesystem::path& name) {
  if (const auto cache = path_in("XDG_CACHE_HOME"); !cache.empty()) return cache / name;
  const auto home = path_in("HOME");
  return home.empty() ? home : home / ".cache" / name;
}

}  // namespace wick::io
