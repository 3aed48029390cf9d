// Reading a table of text, through libcsv.
#pragma once

#include <functional>
#include <span>

#include "wick/base/input_file.h"

namespace wick::data {

/// A row's fields, without their quotes and outer spaces, and without the empty ones at its end.
using CsvRow = std::span<const std::string_view>;

/// Calls `take` with each row that is not blank, and the line on which it starts. The file is plain or
/// gzipped UTF-8, and commas, semicolons or tabs part its fields.
void read_csv(const io::InputFile& file, const std::function<void(CsvRow row, int64_t line)>& take);

}  // namespace wick::data
