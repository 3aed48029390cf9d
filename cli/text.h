// Showing names that came from files, which may hold any bytes.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "wick/base/numbers.h"

namespace wick::cli {

/// One line, with control characters as \xNN, and U+FFFD for what is not UTF-8.
void print(const std::string& line);
/// The same on the standard error, after the tool's name.
void print_error(const std::string& line);
/// The same for a row of a table of two columns.
void print_row(const std::string& label, const std::string& value);

/// The message without the name of the library's function, which means nothing to the tool's user.
std::string reason(const std::exception& error);
std::string joined(const std::vector<std::string>& names);

}  // namespace wick::cli
