#include "wick/cli/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <iostream>

#include "wick/base/op_error.h"
#include "wick/base/utf8.h"

namespace wick::cli {

void print(const std::string& line) { std::cout << io::printable(line) << '\n'; }

void print_error(const std::string& line) { std::cerr << "wick: " + io::printable(line) + "\n"; }

void print_row(const std::string& label, const std::string& value) {
  print(fmt::format("{:<16} {}", label, value));
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string reason(const std::exception& error) {
  const auto* const of_an_op = dynamic_cast<const OpError*>(&error);
  return of_an_op != nullptr ? of_an_op->summary : error.what();
}

std::string counted(int64_t count, const std::string& one, const std::string& many) {
  return with_commas(count) + " " + (count == 1 ? one : many.empty() ? one + "s" : many);
}

std::string with_commas(int64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string joined(const std::vector<std::string>& names) { return fmt::to_string(fmt::join(names, ", ")); }

}  // namespace wick::cli
