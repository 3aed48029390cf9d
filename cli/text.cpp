#include "text.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <iostream>

namespace wick::cli {
namespace {

std::string printable(const std::string& text) {
  // The way through JSON leaves only valid UTF-8.
  const auto valid = nlohmann::json::parse(json_string(text)).get<std::string>();
  std::string shown;
  for (size_t i = 0; i < valid.size(); ++i) {
    // U+0080 to U+009F are controls too.
    const bool is_high_control = valid[i] == '\xC2' && static_cast<uint8_t>(valid[i + 1]) < 0xA0;
    const auto byte = static_cast<uint8_t>(valid[is_high_control ? ++i : i]);
    shown +=
        is_high_control || byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : valid.substr(i, 1);
  }
  return shown;
}

}  // namespace

void print(const std::string& line) { std::cout << printable(line) << '\n'; }

void print_error(const std::string& line) { std::cerr << "wick: " + printable(line) + "\n"; }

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
