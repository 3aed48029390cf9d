// Numbers to and from text, whatever the locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace wick {

/// The decimal number that is the whole of `text`, if T can hold it.
template <class T = int64_t>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// A text such as "1,234,567".
inline std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  for (int64_t at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) digits.insert(at, 1, ',');
  return digits;
}

/// A text such as "1 image" or "1,200 images". Only an irregular noun needs `many`.
inline std::string counted(int64_t count, const std::string& one, const std::string& many = "") {
  return with_commas(count) + " " + (count == 1 ? one : many.empty() ? one + "s" : many);
}

}  // namespace wick
