// Reading metrics.jsonl with a strict JSON parser.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/files.h"

namespace wick::test {

inline std::vector<nlohmann::json> read_metrics(const std::filesystem::path& folder) {
  std::vector<nlohmann::json> records;
  for (const std::string& line : lines_of(read_file(folder / "metrics.jsonl")))
    records.push_back(nlohmann::json::parse(line));
  return records;
}

/// Without the one field that differs between two runs that are the same.
inline std::vector<nlohmann::json> timeless_metrics(const std::filesystem::path& folder) {
  std::vector<nlohmann::json> records = read_metrics(folder);
  for (nlohmann::json& record : records) record.erase("seconds");
  return records;
}

}  // namespace wick::test
