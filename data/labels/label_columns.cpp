#include "wick/data/labels/label_columns.h"

#include <algorithm>
#include <map>
#include <set>

#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/base/utf8.h"
#include "wick/data/images/detect_format.h"
#include "wick/data/sets/csv.h"
#include "wick/data/sets/recoder.h"

namespace wick::data {
namespace {

constexpr int64_t sampled_rows = 200;

/// "Image ID" and "image_id" both become "imageid".
std::string bare(std::string_view name) {
  std::string letters = io::lower_case(name);
  std::erase_if(
      letters, [](char letter) { return std::string_view(" _-.:#").find(letter) != std::string_view::npos; });
  return letters;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool names_files(std::string_view name) {
  return is_among(bare(name), {"id",     "name",    "file",      "files",     "filename",  "filenames",
                               "fname",  "fileid",  "filepath",  "filepaths", "path",      "image",
                               "images", "imageid", "imagename", "imagefile", "imagepath", "img",
                               "imgid",  "imgname", "imgpath",   "photo",     "picture"});
}

bool numbers_rows(std::string_view name) {
  return is_among(bare(name), {"", "id", "index", "idx", "row", "unnamed0"});
}

bool marks_val(std::string_view name) { return is_among(bare(name), {"isvalid", "isval"}); }

bool names_splits(std::string_view name) {
  return marks_val(name) || is_among(bare(name), {"split", "set", "subset", "dataset", "partition", "usage"});
}

bool is_number(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return parse_number<double>(cell).has_value();
}

std::string_view without_outer_spaces(std::string_view cell) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (cell = io::trimmed(cell);; cell = io::trimmed(cell)) {
    if (cell.starts_with(no_break_space)) {
      cell.remove_prefix(no_break_space.size());
    } else if (cell.ends_with(no_break_space)) {
      cell.remove_suffix(no_break_space.size());
    } else {
      return cell;
    }
  }
}

/// The first rows of a file under one delimiter.
class FirstRows {
 public:
  FirstRows(const io::InputFile& file, char delimiter,
            const std::function<bool(const std::string&)>& is_image) {
    columns_.delimiter = delimiter;
    std::map<size_t, std::set<std::string>> images_of_column;
    read_label_rows(file, delimiter, sampled_rows, [&](const Cells& row, int64_t line) {
      rows_.push_back(row);
      lines_.push_back(line);
      for (size_t column = 0; column < row.size(); ++column) {
        if (!row[column].empty() && !names_files(row[column]) && is_image(row[column]))
          images_of_column[column].insert(row[column]);
      }
    });
    // Row numbers and numbered classes can also be the stems of images.
    const auto merit = [&](const auto& entry) {
      const auto is_named = [&](const Cells& row) { return names_files(cell_at(row, entry.first)); };
      return std::tuple(has_image_name(*entry.second.begin()), std::ranges::any_of(rows_, is_named),
                        entry.second.size());
    };
    if (images_of_column.empty()) return;
    const auto best = std::ranges::max_element(images_of_column, {}, merit);
    columns_.file = best->first;
    images_ = best->second;
  }

  size_t images_found() const { return images_.size(); }

  LabelColumns columns() && {
    drop_header();
    columns_.header.empty() ? choose_without_header() : choose_by_header();
    return std::move(columns_);
  }

 private:
  template <class Test>
  bool all_cells(size_t column, const Test& passes) const {
    return std::ranges::all_of(rows_, [&](const Cells& row) { return passes(cell_at(row, column)); });
  }
  /// A footer or a mistake must not change what a column is taken for.
  template <class Test>
  bool most_cells(size_t column, const Test& passes) const {
    return 4 * std::ranges::count_if(rows_, [&](const Cells& row) { return passes(cell_at(row, column)); }) >=
           3 * std::ssize(rows_);
  }
  bool is_blank(size_t column) const {
    return all_cells(column, [](const std::string& cell) { return cell.empty(); });
  }

  /// Whether a row above the first image lists one that is missing.
  bool is_like_data(size_t index) const {
    const Cells& row = rows_[index];
    const std::string& name = cell_at(row, columns_.file);
    if (row.size() < 2 || name.empty()) return false;
    if (name.find_first_of("0123456789") != std::string::npos && name.find(' ') == std::string::npos)
      return true;
    for (size_t column = 0; column < row.size(); ++column) {
      const auto repeats = [&](const Cells& later) { return cell_at(later, column) == row[column]; };
      if (!row[column].empty() && std::ranges::any_of(std::span(rows_).subspan(index + 1), repeats))
        return true;
    }
    return false;
  }

  void drop_header() {
    const auto lists_an_image = [&](const Cells& row) {
      const std::string& name = cell_at(row, columns_.file);
      return !name.starts_with('#') && (images_.contains(name) || has_image_name(name));
    };
    const auto is_known_header = [&](const Cells& row) {
      return row.size() >= 2 &&
             (names_files(cell_at(row, columns_.file)) ||
              std::ranges::any_of(row, [](const std::string& cell) { return label_rank(cell).has_value(); }));
    };
    size_t first =
        std::min<size_t>(std::ranges::find_if(rows_, lists_an_image) - rows_.begin(), rows_.size() - 1);
    size_t after_header = first;
    while (after_header > 0 && !is_known_header(rows_[after_header - 1])) --after_header;
    if (after_header > 0) {
      first = after_header;
    } else {
      while (first > 0 && is_like_data(first - 1)) --first;
    }
    if (first > 0 && rows_[first - 1].size() > std::max<size_t>(columns_.file, 1))
      columns_.header = rows_[first - 1];
    columns_.first_line = lines_[first];
    rows_.erase(rows_.begin(), rows_.begin() + static_cast<ptrdiff_t>(first));
    std::erase(rows_, columns_.header);
  }

  void choose_by_header() {
    const Cells& header = columns_.header;
    columns_.width = header.size();
    std::vector<size_t> others;
    for (size_t column = 0; column < header.size(); ++column) {
      if (column == columns_.file || numbers_rows(header[column])) continue;
      const auto has_role = [&](const std::string& cell) {
        return marks_val(header[column]) ? yes_or_no(cell).has_value() : split_name(cell).role != Role::none;
      };
      if (!columns_.split && names_splits(header[column]) && !all_cells(column, std::not_fn(has_role))) {
        columns_.split = column;
      } else {
        others.push_back(column);
      }
    }
    if (others.empty()) return;
    const auto rank = [&](size_t column) { return label_rank(header[column]).value_or(INT32_MAX); };
    if (const size_t best = std::ranges::min(others, {}, rank);
        label_rank(header[best]) || others.size() == 1) {
      columns_.labels = {best};
      return;
    }
    std::vector<size_t> classes = others;
    std::erase_if(classes, [&](size_t column) { return !says_yes_or_no(column); });
    // A few notes may stand beside the classes, but a few flags beside other facts are no labels.
    if (3 * classes.size() >= 2 * others.size()) columns_.labels = classes;
  }

  bool says_yes_or_no(size_t column) const {
    int64_t balance = 0;
    for (const Cells& row : rows_) {
      if (const std::string& cell = cell_at(row, column); !cell.empty()) balance += yes_or_no(cell) ? 1 : -1;
    }
    return balance >= 0;
  }

  void choose_without_header() {
    std::map<size_t, size_t> rows_of_width;
    for (const Cells& row : rows_) ++rows_of_width[row.size()];
    const auto [usual_width, usual_rows] = *std::ranges::max_element(
        rows_of_width, {}, [](const auto& entry) { return std::pair(entry.first > 1, entry.second); });
    columns_.width = usual_width;
    std::vector<size_t> others;
    for (size_t column = 0; column < usual_width; ++column) {
      if (column != columns_.file && !is_blank(column)) others.push_back(column);
    }
    if (others.empty()) return;
    const auto has_numbers = [&](size_t column) { return most_cells(column, is_number); };
    const auto is_wider = [&](const Cells& row) { return row.size() > columns_.file + 2; };
    const auto wider_rows = static_cast<size_t>(std::ranges::count_if(rows_, is_wider));
    if (others.front() == columns_.file + 1 && rows_of_width.contains(columns_.file + 2) && wider_rows >= 2 &&
        10 * wider_rows >= rows_.size()) {
      columns_.labels = {others.front()};
      columns_.spills = true;
      columns_.width = SIZE_MAX;
      return;
    }
    // Beside a name, numbers count rows or give boxes, as in Tiny ImageNet.
    if (others.size() > 1) std::erase_if(others, has_numbers);
    if (others.size() == 1) columns_.labels = others;
  }

  std::vector<Cells> rows_;
  std::vector<int64_t> lines_;
  std::set<std::string> images_;
  LabelColumns columns_;
};

}  // namespace

const std::string& cell_at(const Cells& row, size_t column) {
  static const std::string none;
  return column < row.size() ? row[column] : none;
}

Cells LabelColumns::label_names() const {
  Cells names;
  if (header.empty()) return names;
  for (const size_t column : labels) names.push_back(header[column]);
  return names;
}

Role LabelColumns::role_in(const Cells& row) const {
  const std::string& cell = cell_at(row, *split);
  if (!marks_val(header[*split])) return split_name(cell).role;
  const std::optional<bool> is_val = yes_or_no(cell);
  return !is_val ? Role::none : *is_val ? Role::val : Role::train;
}

std::optional<bool> yes_or_no(std::string_view cell) {
  std::string word = io::lower_case(cell);
  if (is_among(word, {"true", "yes", "y", "x"})) return true;
  if (is_among(word, {"false", "no", "n", ""})) return false;
  std::ranges::replace(word, ',', '.');
  // CelebA says no with -1.
  const std::optional<double> number = parse_number<double>(word);
  return number == 1 || number == 0 || number == -1 ? std::optional(number == 1) : std::nullopt;
}

std::optional<int> label_rank(std::string_view name) {
  constexpr std::string_view names[] = {
      "label",  "labels",  "class",   "classes",   "classname", "labelname", "category",   "categories",
      "target", "targets", "tags",    "tag",       "classid",   "labelid",   "categoryid", "finelabel",
      "cls",    "breed",   "species", "diagnosis", "dx",        "genre",     "genres"};
  const auto* const found = std::ranges::find(names, bare(name));
  return found != std::end(names) ? std::optional<int>(found - names) : std::nullopt;
}

void read_label_rows(const io::InputFile& file, char delimiter, int64_t most_rows,
                     const std::function<void(const Cells& row, int64_t line)>& take) {
  Cells cells;
  std::optional<Recoder> from_windows;
  const auto take_cleaned = [&](CsvRow row, int64_t line) {
    cells.clear();
    for (const std::string_view field : row) {
      std::string text(field);
      // Excel saves its plain CSV in this encoding.
      if (!io::is_utf8(text))
        (from_windows ? *from_windows : from_windows.emplace(file, "WINDOWS-1252")).recode(text);
      const std::string_view cell = without_outer_spaces(text);
      if (!cell.empty() || delimiter != ' ') cells.emplace_back(cell);
    }
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (!cells.empty()) take(cells, line);
  };
  read_csv(file, take_cleaned, {delimiter, most_rows});
}

std::optional<LabelColumns> find_columns(const io::InputFile& file,
                                         const std::function<bool(const std::string& cell)>& is_image) {
  // The marks between labels are delimiters too, so counting marks cannot tell which one parts the columns.
  std::optional<FirstRows> best;
  std::exception_ptr fault;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    try {
      FirstRows rows(file, delimiter, is_image);
      if (rows.images_found() > (best ? best->images_found() : 0)) best = std::move(rows);
    } catch (const FileError&) {
      if (!fault) fault = std::current_exception();
    }
  }
  if (best) return std::move(*best).columns();
  if (fault) std::rethrow_exception(fault);
  return std::nullopt;
}

}  // namespace wick::data
