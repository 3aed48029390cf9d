// Reading a number that must be the whole of its text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace wick::dist {

inline std::optional<int64_t> whole_number(std::string_view text) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace wick::dist
