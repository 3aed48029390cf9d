// Users' text for files that must be UTF-8.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace wick::training {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// The bytes of the first character, or 0 if they are none. The table is 3-7 of the Unicode standard.
inline size_t utf8_length(std::string_view text) {
  const auto is_within = [&](size_t i, int low, int high) {
    return i < text.size() && static_cast<uint8_t>(text[i]) >= low && static_cast<uint8_t>(text[i]) <= high;
  };
  if (!is_within(0, 0xC2, 0xF4)) return is_within(0, 0, 0x7F) ? 1 : 0;
  const auto lead = static_cast<uint8_t>(text[0]);
  const int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t length = std::countl_one(lead);
  for (size_t i = 2; i < length; ++i) {
    if (!is_within(i, 0x80, 0xBF)) return 0;
  }
  return is_within(1, low, high) ? length : 0;
}

/// With U+FFFD for each byte that belongs to no character.
inline std::string as_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    valid += length > 0 ? text.substr(0, length) : replacement_character;
    text.remove_prefix(length > 0 ? length : 1);
  }
  return valid;
}

}  // namespace wick::training
