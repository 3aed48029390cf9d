// Small jobs on ASCII text, whatever the locale.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace wick::io {

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

inline std::string_view trimmed(std::string_view text, std::string_view unwanted = " \t\r\n") {
  const size_t first = text.find_first_not_of(unwanted);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(unwanted) + 1 - first);
}

/// The variable's value, which is empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace wick::io
