#include "wick/cli/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "wick/base/op_error.h"
#include "wick/base/utf8.h"

namespace wick::cli {

void print(const std::string& line) { std::cout << io::printable(line) << '\n'; }

void print_error(const std::string& line) { std::cerr << "wick: " + io::printable(line) + "\n"; }

void print_row(const std::string& label, const std::string& value) {
  print(fmt::format("{:<16} {}", label, value));
}

std::string reason(const std::exception& error) {
  const auto* const of_an_op = dynamic_cast<const OpError*>(&error);
  return of_an_op != nullptr ? of_an_op->summary : error.what();
}

std::string joined(const std::vector<std::string>& names) { return fmt::to_string(fmt::join(names, ", ")); }

}  // namespace wick::cli
