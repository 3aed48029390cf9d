// Text that a spreadsheet would take for a formula. In a CSV file it stands behind an apostrophe.
#pragma once

#include <algorithm>
#include <string_view>

namespace wick::data {

/// Spreadsheets skip blanks before the sign, and some take its full-width form too.
inline bool starts_formula(std::string_view text) {
  constexpr std::string_view signs[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\""), text.size()));
  return std::ranges::any_of(signs, [&](std::string_view sign) { return text.starts_with(sign); });
}

}  // namespace wick::data
