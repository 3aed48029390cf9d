// Whether the cells of a label column hold one label each or several, and which.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wick::data {

struct CellLabels {
  /// For each cell, the labels in it.
  std::vector<std::vector<std::string>> labels;
  bool are_several = false;
};

/// It stands between labels that were found apart, and so must not be guessed at.
inline constexpr char label_end = '\0';

/// Each cell is one label, or labels that are joined by `label_end`.
CellLabels split_cells(const std::vector<std::string>& cells);

/// Judges by all the distinct `cells` of the column called `header`, since a space or a comma may also be
/// part of one name. A cell that is among `classes` is one label. `file` is for the errors.
CellLabels interpret_cells(const std::vector<std::string>& cells, std::string_view header,
                           const std::vector<std::string>& classes, const std::string& file);

}  // namespace wick::data
