// One spelling for each accented letter, which macOS writes as two characters and most programs as one.
#pragma once

#include <string>
#include <string_view>

namespace wick::data {

/// The text in Unicode's form NFC. Bytes that are not UTF-8 stay as they are.
std::string composed(std::string_view text);

}  // namespace wick::data
