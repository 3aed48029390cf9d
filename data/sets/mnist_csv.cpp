#include "wick/data/sets/mnist_csv.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/data/sets/csv.h"
#include "wick/tensor/creation.h"

namespace wick::data {
namespace {

constexpr size_t pixels = mnist_side * mnist_side;
constexpr int64_t most_title_lines = 100;
constexpr std::string_view wanted = "a CSV file with rows of a label and 784 pixels";
/// libcsv leaves single quotes, and the spaces within double ones.
constexpr std::string_view padding = " \t'";

std::optional<double> to_number(std::string_view field) {
  std::string text(io::trimmed(field, padding));
  std::ranges::replace(text, ',', '.');
  return parse_number<double>(text);
}

/// Returns over 255 if the field is not a whole number that a byte holds.
unsigned to_byte(std::string_view field) {
  // Four pixels in five are black, and nearly every other field is a few digits.
  if (field == "0") return 0;
  if (const auto value = parse_number<unsigned>(field)) return *value;
  const double number = to_number(field).value_or(-1);
  return number >= 0 && number < 256 && number == std::floor(number) ? static_cast<unsigned>(number) : 256;
}

/// A row of mostly numbers counts, so that a faulty first row is refused and not dropped as a title.
bool is_data(CsvRow row) {
  const size_t numbers = std::ranges::count_if(row, [](auto field) { return to_number(field).has_value(); });
  if (numbers < 2 || 2 * numbers <= row.size() - std::ranges::count(row, "")) return false;
  // pandas numbers the columns that have no names.
  const auto from_end = [&](size_t place) { return to_number(row[row.size() - place]).value_or(0); };
  return row.size() < pixels || from_end(2) < pixels - 3 || from_end(2) != from_end(3) + 1;
}

struct Column {
  /// The numbers in its name put the pixels in order: {12} for "pixel12", and {1, 28} for "1x28".
  std::vector<uint64_t> numbers;
  size_t place;
  bool is_label;

  auto operator<=>(const Column&) const = default;
};

/// Returns the places of the label and then of the pixels, or nothing if there are only pixels.
std::vector<size_t> places_in(CsvRow header) {
  constexpr std::string_view index_names[] = {"", "id", "index", "unnamed: 0"};
  constexpr std::string_view label_names[] = {"label", "labels", "class", "target", "digit", "y"};
  std::vector<Column> columns;
  for (size_t place = 0; place < header.size(); ++place) {
    const std::string name = io::lower_case(io::trimmed(header[place], padding));
    if (std::ranges::count(index_names, name) != 0) continue;
    Column& column = columns.emplace_back(Column{{}, place, std::ranges::count(label_names, name) != 0});
    for (size_t at = 0; (at = name.find_first_of("0123456789", at)) != std::string::npos;)
      at = std::from_chars(&name[at], &name[name.size()], column.numbers.emplace_back()).ptr - name.data();
  }
  const auto likeness = [](const Column& column) {
    return column.is_label ? 2 : column.numbers.empty() ? 1 : 0;
  };
  const auto label = std::ranges::max_element(columns, {}, likeness);
  if (label == columns.end()) return {0};
  if (!label->is_label && columns.size() == pixels) return {};
  std::vector<size_t> places{label->place};
  columns.erase(label);
  std::ranges::sort(columns);
  for (const Column& column : columns) {
    if (columns.size() <= pixels || !column.numbers.empty()) places.push_back(column.place);
  }
  return places;
}

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> fields;
  for (size_t at = 0; at < text.size(); at += fields.back().size() + 1)
    fields.push_back(text.substr(at, text.find(',', at) - at));
  return fields;
}

struct Table {
  void add(CsvRow row, int64_t line) {
    // A spreadsheet that expects semicolons takes a whole row for one cell, and saves it in quotes.
    if (row.size() == 1 && std::ranges::count(row[0], ',') >= mnist_side * mnist_side - 1)
      return add(split_at_commas(row[0]), line);
    if (line == 1 && row[0].find('\0') != std::string_view::npos)
      file.refuse_format("a CSV or .npz file; for IDX files, give the folder that holds them");
    if (labels.empty() && line > most_title_lines) file.refuse_format(wanted);
    if (!labels.empty() || is_data(row)) return add_image(row, line);
    if (row.size() < pixels) return;
    places = places_in(row);
    if (places.empty()) refuse_unlabelled(line);
    if (places.size() != 1 + pixels)
      file.refuse("line {}: the header names {} pixels, but an image has 784", line, places.size() - 1);
    least_fields = std::ranges::max(places) + 1;
    most_fields = row.size();
  }

  void add_image(CsvRow row, int64_t line) {
    if (labels.empty() && places.empty() && row.size() == pixels) refuse_unlabelled(line);
    if (row.size() < least_fields || row.size() > most_fields) {
      file.refuse("line {}, column {}: the row has {} values, but must have {}, with a label and 784 pixels",
                  line, std::min(row.size(), most_fields) + 1, row.size(), most_fields);
    }
    std::array<uint8_t, 1 + pixels> values{};
    for (size_t i = 0; i <= pixels; ++i) {
      const size_t place = places.empty() ? i : places[i];
      const unsigned value = to_byte(row[place]);
      if (const unsigned most = i == 0 ? 9 : 255; value > most) {
        file.refuse("line {}, column {}: the {} is {}, but must be a whole number from 0 to {}", line,
                    place + 1, i == 0 ? "label" : "pixel", io::quote(row[place]), most);
      }
      values[i] = value;
    }
    labels.push_back(values[0]);
    images.insert(images.end(), values.begin() + 1, values.end());
  }

  [[noreturn]] void refuse_unlabelled(int64_t line) const {
    file.refuse(
        "line {} has 784 pixels and no label, as the test.csv of Kaggle's competition has; hold out a part "
        "of the training rows instead, or use mnist_test.csv",
        line);
  }

  const io::InputFile& file;
  /// It is empty without a header.
  std::vector<size_t> places{};
  size_t least_fields = 1 + pixels;
  size_t most_fields = 1 + pixels;
  std::vector<uint8_t> labels{};
  std::vector<uint8_t> images{};
};

}  // namespace

LabelledImages read_mnist_csv(const io::InputFile& file) {
  Table table{file};
  read_csv(file, std::bind_front(&Table::add, &table));
  if (table.labels.empty()) file.refuse_format(wanted);
  // With the label last and no header to say so, the first pixel, which is black, would pass for it.
  uint8_t last = 0;
  for (size_t end = pixels; end <= table.images.size(); end += pixels)
    last = std::max(last, table.images[end - 1]);
  if ((table.places.empty() || table.places[0] == 0) && std::ranges::max(table.labels) == 0 && last > 0 &&
      last <= 9)
    file.refuse("its labels seem to be in the last column; add a header that calls that one 'label'");
  const Tensor images = empty({std::ssize(table.labels), mnist_side, mnist_side}, {.dtype = DType::uint8});
  std::ranges::copy(table.images, images.data<uint8_t>());
  return {images, tensor(table.labels)};
}

}  // namespace wick::data
