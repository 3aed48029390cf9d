// Text and numbers as the report shows them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "wick/base/numbers.h"

namespace wick::training::report {

/// Any bytes as the text of an element or of a quoted attribute.
std::string escaped(std::string_view text);

/// As HTML. A class without a name goes by its number.
std::string class_name(const std::vector<std::string>& classes, int64_t label);

/// The value to four significant digits.
std::string rounded(double value);
/// 0.979 is "97.90%".
std::string percent(double share);

/// A titled panel. All three are HTML; `aside` stands beside the title.
std::string card(std::string_view title, std::string_view aside, std::string_view body);
/// A table's cell with `share` as a percentage, over a bar whose `length` goes from 0 to 1.
std::string bar(std::string_view colour, double share, double length);
/// A remark in small type.
std::string note(std::string_view html);

}  // namespace wick::training::report
