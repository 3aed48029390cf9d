#include "wick/cli/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <iostream>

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
  const std::string message = error.what();
  const size_t end = message.find(": ");
  return end != std::string::npos && message.find(' ') > end ? message.substr(end + 2) : message;
}

std::string counted(int64_t count, const std::string& one, const std::string& many) {
  return with_commas(count) + " " + (count == 1 ? one : many.empty() ? one + "s" : many);
}

std::string with_commas(int64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string joined(const std::vector<std::string>& names) {
  std::string all;
  for (const std::string& name : names) all += (all.empty() ? "" : ", ") + name;
  return all;
}

}  // namespace wick::cli
