#include "wick/base/utf8.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdint>

namespace wick::io {

std::optional<char32_t> take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;

  // A character must be written with as few bytes as it can.
  constexpr std::array<char32_t, 4> least = {0, 0x80, 0x800, 0x10000};
  const size_t tail = std::countl_one(lead) - 1;
  if (tail == 0 || tail >= least.size() || tail > text.size()) return std::nullopt;
  char32_t code = lead & (0x3FU >> tail);
  for (const char byte : text.substr(0, tail)) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    code = code << 6U | (byte & 0x3FU);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < least[tail] || code > 0x10FFFF || is_surrogate) return std::nullopt;
  text.remove_prefix(tail);
  return code;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text)) return false;
  }
  return true;
}

std::string as_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const char* const start = text.data();
    const bool is_character = take_character(text).has_value();
    valid += is_character ? std::string_view(start, text.data()) : replacement_character;
  }
  return valid;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const char* const start = text.data();
    const std::optional<char32_t> code = take_character(text);
    if (!code) {
      shown += replacement_character;
    } else if (*code < 0x20 || (*code >= 0x7F && *code < 0xA0)) {
      shown += fmt::format("\\x{:02x}", uint32_t{*code});
    } else {
      shown.append(start, text.data());
    }
  }
  return shown;
}

}  // namespace wick::io
