// Reading a table of text, through libcsv.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "wick/base/input_file.h"

namespace wick::data {

/// A row's fields, without their quotes and outer spaces, and without the empty ones at its end.
using CsvRow = std::span<const std::string_view>;

struct CsvOptions {
  /// By default it is the commonest of comma, semicolon and tab.
  std::optional<char> delimiter{};
  int64_t most_rows = INT64_MAX;
};

/// Calls `take` with each row that is not blank, and the line on which it starts. The file is plain or
/// gzipped, and UTF-16 if it starts with that mark.
void read_csv(const io::InputFile& file, const std::function<void(CsvRow row, int64_t line)>& take,
              const CsvOptions& options = {});

}  // namespace wick::data
