// What the columns of a label file hold, judging by its header and its first rows.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "wick/base/input_file.h"
#include "wick/data/images/split_name.h"

namespace wick::data {

/// The cells of a row, in UTF-8 and without outer spaces.
using Cells = std::vector<std::string>;

struct LabelColumns {
  char delimiter = ',';
  /// The rows above this line are titles and the header.
  int64_t first_line = 0;
  /// It is empty if there is none.
  Cells header{};
  /// No row may have more cells.
  size_t width = 0;
  size_t file = 0;
  /// One column, or one for each class. It is empty if none could be told.
  std::vector<size_t> labels{};
  /// Whether the labels go on to the end of each row.
  bool spills = false;
  std::optional<size_t> split{};

  /// The names of the `labels` columns, or nothing without a header.
  Cells label_names() const;
  /// The row's split, or `Role::none` if its cell names none.
  Role role_in(const Cells& row) const;
};

/// The cell, which is empty if the row ends before it.
const std::string& cell_at(const Cells& row, size_t column);

/// Calls `take` with at most `most_rows` rows that are not blank, and the line on which each starts.
void read_label_rows(const io::InputFile& file, char delimiter, int64_t most_rows,
                     const std::function<void(const Cells& row, int64_t line)>& take);

/// Returns nothing if no column has a cell that `is_image`.
std::optional<LabelColumns> find_columns(const io::InputFile& file,
                                         const std::function<bool(const std::string& cell)>& is_image);

/// Whether a cell in a class's own column says yes or no, if it says either.
std::optional<bool> yes_or_no(std::string_view cell);

/// The lower this is, the likelier a column of that name holds labels. Most names have no rank.
std::optional<int> label_rank(std::string_view name);

}  // namespace wick::data
