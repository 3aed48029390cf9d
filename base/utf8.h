// Decoding and showing UTF-8, in text that may hold any bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace wick::io {

inline constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// Takes a character off the front of `text`, which must not be empty. If there is none, it takes one byte.
std::optional<char32_t> take_character(std::string_view& text);

bool is_utf8(std::string_view text);
/// The text with U+FFFD for each byte that belongs to no character.
std::string as_utf8(std::string_view text);
/// The same with control characters and line ends as \xNN, so that it cannot steer a terminal or forge a
/// line.
std::string printable(std::string_view text);
/// The text as a JSON string: in quotes, and in ASCII alone.
std::string json_string(std::string_view text);

}  // namespace wick::io
