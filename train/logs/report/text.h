// Text and numbers as the report shows them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wick::training::report {

/// Any bytes as the text of an element or of a quoted attribute.
std::string escaped(std::string_view text);

/// "1,234,567".
std::string grouped(int64_t count);
/// "1 step", "1,000 steps".
std::string counted(int64_t count, std::string_view noun);
/// To four significant digits.
std::string rounded(double value);
/// 0.979 is "97.90%".
std::string percent(double share);

/// A titled panel. All three are HTML; `aside` stands beside the title.
std::string card(std::string_view title, std::string_view aside, std::string_view body);
/// A remark in small type.
std::string note(std::string_view html);

}  // namespace wick::training::report
