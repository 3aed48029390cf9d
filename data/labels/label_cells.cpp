#include "wick/data/labels/label_cells.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "wick/base/input_file.h"
#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"
#include "wick/data/labels/composed.h"
#include "wick/data/labels/formula.h"

namespace wick::data {
namespace {

using Labels = std::vector<std::string>;

Labels split_at(std::string_view cell, std::string_view marks) {
  Labels parts;
  for (size_t start = 0, end = 0; start < cell.size(); start = end + 1) {
    end = std::min(cell.find_first_of(marks, start), cell.size());
    const std::string_view part = io::trimmed(cell.substr(start, end - start));
    if (!part.empty()) parts.emplace_back(part);
  }
  return parts;
}

bool is_list(std::string_view cell) { return cell.starts_with('[') && cell.ends_with(']'); }

/// The items of a list as Python, NumPy or JSON print it.
Labels items_of(std::string_view list) {
  std::string_view rest = list.substr(1, list.size() - 2);
  if (rest.find_first_of("'\"") == std::string_view::npos)
    return split_at(rest, rest.find(',') != std::string_view::npos ? "," : " ");
  Labels items;
  for (size_t open = 0; (open = rest.find_first_of("'\"")) != std::string_view::npos;) {
    const size_t close = std::min(rest.find(rest[open], open + 1), rest.size());
    items.emplace_back(rest.substr(open + 1, close - open - 1));
    rest.remove_prefix(std::min(close + 1, rest.size()));
  }
  return items;
}

/// A table that once had an empty cell often has "3.0" for "3".
std::string without_zero_fraction(const std::string& label, char point) {
  std::string text = label;
  std::ranges::replace(text, point, '.');
  const std::optional<double> value =
      label.find(point) != std::string::npos ? parse_number<double>(text) : std::nullopt;
  return value && *value == std::floor(*value) && !label.ends_with(point) ? fmt::format("{:.0f}", *value)
                                                                          : label;
}

/// How the parts of the cells are spread over them, if they are cut at one mark.
struct Parts {
  Parts(const Labels& cells, std::string_view mark) {
    std::map<std::string, int> cells_with;
    std::set<std::string> alone, joined;
    for (const std::string& cell : cells) {
      const Labels parts = split_at(cell, mark);
      for (const std::string& part : parts) ++cells_with[part];
      (parts.size() == 1 ? alone : joined).insert(parts.begin(), parts.end());
    }
    exist = !joined.empty();
    all_stand_alone = std::ranges::includes(alone, joined);
    are_numbers = std::ranges::all_of(
        cells_with, [](const auto& entry) { return parse_number(entry.first).has_value(); });
    mostly_recur =
        2 * std::ranges::count_if(joined, [&](const std::string& part) { return cells_with[part] > 1; }) >
        std::ssize(joined);
    are_fewer_than_cells = cells_with.size() < cells.size();
  }

  bool exist, all_stand_alone, are_numbers, mostly_recur, are_fewer_than_cells;
};

/// The marks that stand between the labels of a cell, if any do.
std::string_view separators_of(const Labels& cells, std::string_view header,
                               const std::set<std::string>& classes) {
  constexpr std::string_view firm_marks = "|;";
  if (!classes.empty()) {
    const auto is_class = [&](const std::string& part) { return classes.contains(part); };
    for (const std::string_view marks : {firm_marks, std::string_view(","), std::string_view(" ")}) {
      const auto fits = [&](const std::string& cell) {
        return is_class(cell) || std::ranges::all_of(split_at(cell, marks), is_class);
      };
      if (std::ranges::all_of(cells, fits)) return marks;
    }
  }
  const std::string name = io::lower_case(header);
  if (name == "class") return "";
  if (Parts(cells, firm_marks).exist) return firm_marks;
  if (const Parts lines(cells, "\t\r\n"); lines.exist) return lines.mostly_recur ? "\t\r\n" : "";
  const bool is_plural = name.ends_with('s') && name != "species" && name != "diagnosis";
  // "tench, Tinca tinca" and "golden retriever" are one name each.
  if (const Parts parts(cells, ","); parts.exist)
    return name == "tags" || parts.are_numbers || parts.mostly_recur ? "," : "";
  const Parts words(cells, " ");
  return name == "tags" || words.are_numbers || words.all_stand_alone ||
                 (is_plural && words.are_fewer_than_cells)
             ? " "
             : "";
}

/// The label without the differences that a slip in typing makes: of case, width, spacing or a full stop.
std::u32string look_of(std::string_view label) {
  std::u32string look;
  for (label = io::trimmed(label, "*."); !label.empty();) {
    char32_t code = io::take_character(label).value_or(U'?');
    if (code >= U'！' && code <= U'～') code -= U'！' - U'!';
    if (code >= U'A' && code <= U'Z') code += U'a' - U'A';
    if (code == U'_' || code == 0xA0) code = U' ';
    if (code != U' ' || !look.ends_with(U' ')) look += code;
  }
  return look;
}

/// A slip in one row would otherwise become a class of its own.
void check_spelling(const CellLabels& cells, const std::string& file) {
  std::set<std::string> labels;
  for (const Labels& own : cells.labels) labels.insert(own.begin(), own.end());
  std::map<std::u32string, std::string> by_look;
  for (const std::string& label : labels) {
    if (io::printable(label) != label)
      fail("open_images", "{}: the label {} has a line break or another control character; remove it", file,
           io::quote(label));
    const std::u32string look = look_of(label);
    const std::string& first = by_look.emplace(look, label).first->second;
    // In handwriting, "a" and "A" are two classes.
    if (first != label && label.size() > 1) {
      fail("open_images",
           "{}: the labels {} and {} differ only in case, spacing, width or a full stop; spell them alike, "
           "or rename one",
           file, io::quote(first), io::quote(label));
    }
  }
}

}  // namespace

CellLabels split_cells(const std::vector<std::string>& cells) {
  CellLabels result;
  for (const std::string& cell : cells) {
    result.labels.push_back(split_at(cell, {&label_end, 1}));
    result.are_several = result.are_several || result.labels.back().size() > 1;
  }
  return result;
}

CellLabels interpret_cells(const std::vector<std::string>& cells, std::string_view header,
                           const std::vector<std::string>& classes, const std::string& file) {
  std::set<std::string> known;
  std::map<std::string, std::string> as_given;
  for (const std::string& name : classes) as_given.emplace(*known.insert(composed(name)).first, name);
  Labels plain;
  std::ranges::transform(cells, std::back_inserter(plain), composed);
  const auto has_decimal_comma = [](const std::string& cell) {
    return cell.empty() || without_zero_fraction(cell, ',') != cell;
  };
  const char point = std::ranges::all_of(cells, has_decimal_comma) ? ',' : '.';
  for (std::string& cell : plain) {
    if (known.contains(cell)) continue;
    if (cell.starts_with('\'') && starts_formula(cell.substr(1))) cell.erase(0, 1);
    cell = without_zero_fraction(cell, point);
  }
  const bool are_lists =
      std::ranges::all_of(plain, [](const std::string& cell) { return cell.empty() || is_list(cell); });
  const std::string_view marks = are_lists ? "" : separators_of(plain, header, known);

  CellLabels result;
  for (const std::string& cell : plain) {
    const Labels& labels = result.labels.emplace_back(known.contains(cell)         ? Labels{cell}
                                                      : are_lists && !cell.empty() ? items_of(cell)
                                                                                   : split_at(cell, marks));
    result.are_several = result.are_several || labels.size() > 1 || (labels.empty() && !cell.empty());
    if (std::set(labels.begin(), labels.end()).size() < labels.size()) {
      fail("open_images",
           "{}: the cell {} has a label twice; name each class once, or give each a column of its own", file,
           io::quote(cell));
    }
  }
  check_spelling(result, file);
  for (Labels& labels : result.labels) {
    for (std::string& label : labels) {
      if (const auto given = as_given.find(label); given != as_given.end()) label = given->second;
    }
  }
  return result;
}

}  // namespace wick::data
