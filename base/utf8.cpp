#include "wick/base/utf8.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <utf8.h>

namespace wick::io {

std::optional<char32_t> take_character(std::string_view& text) {
  // The checked decoder would throw for each bad byte, which is slow for a text of them.
  const char* next = text.data();
  std::optional<char32_t> code;
  if (utf8::find_invalid(next, next + std::min<size_t>(text.size(), 4)) != next)
    code = utf8::unchecked::next(next);
  text.remove_prefix(code ? next - text.data() : 1);
  return code;
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

// utfcpp's replace_invalid() would give a run of bad bytes one mark, and hide how many there are.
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

std::string json_string(std::string_view text) {
  return nlohmann::json(as_utf8(text)).dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true);
}

}  // namespace wick::io
