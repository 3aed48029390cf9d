#include "wick/data/sets/mnist_csv.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "wick/base/text.h"
#include "wick/data/sets/unpacker.h"
#include "wick/tensor/creation.h"

namespace wick::data {
namespace {

constexpr int64_t side = 28;
constexpr size_t pixels = side * side;
constexpr size_t longest_line = 1 << 20;
constexpr int64_t most_title_lines = 100;
constexpr std::string_view padding = " \t\"'";
/// A line of only these is blank. Spreadsheets write such rows, and some programs end a file with Ctrl-Z.
constexpr std::string_view filler = " \t\"';,\x1a";

/// The lines of a file, whichever of LF, CRLF and CR ends them.
class Lines {
 public:
  explicit Lines(const io::InputFile& file) : file_(file), bytes_(file) {
    bytes_.append_to(text_);
    if (text_.starts_with("\xEF\xBB\xBF")) start_ = 3;
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))
      file.refuse("it is UTF-16 text; save it as CSV in UTF-8");
    if (text_.find('\0') < 16)
      file.refuse_format("a CSV or .npz file; for IDX files, give the folder that holds them");
  }

  /// Good until the next call.
  std::optional<std::string_view> next() {
    while (true) {
      const std::string_view rest = std::string_view(text_).substr(start_);
      const auto is_end = [](char letter) { return letter == '\n' || letter == '\r'; };
      const std::string_view line(rest.begin(), std::ranges::find_if(rest, is_end));
      if (line.size() > longest_line) file_.refuse("line {} is longer than the limit of 1 MiB", number_ + 1);
      // Two more letters show whether a CR has an LF after it.
      if (is_all_read_ || line.size() + 2 <= rest.size()) {
        if (rest.empty()) return std::nullopt;
        start_ += std::min(rest.size(), line.size() + (rest.substr(line.size(), 2) == "\r\n" ? 2 : 1));
        ++number_;
        return line;
      }
      text_.erase(0, std::exchange(start_, 0));
      is_all_read_ = !bytes_.append_to(text_);
    }
  }

  int64_t number() const { return number_; }

 private:
  const io::InputFile& file_;
  Unpacker bytes_;
  std::string text_;
  size_t start_ = 0;
  int64_t number_ = 0;
  bool is_all_read_ = false;
};

/// Commas come last, as they may also be decimal points.
char delimiter_of(std::string_view line) {
  const auto commas = std::ranges::count(line, ',');
  for (const char mark : {';', '\t'}) {
    if (2 * std::ranges::count(line, mark) > commas) return mark;
  }
  return ',';
}

/// Without the empty fields at the end.
void split(std::string_view line, char delimiter, std::vector<std::string_view>& fields) {
  fields.clear();
  const char* start = line.data();
  for (const char& letter : line) {
    if (letter != delimiter) continue;
    fields.emplace_back(start, &letter);
    start = &letter + 1;
  }
  fields.emplace_back(start, line.data() + line.size());
  while (!fields.empty() && io::trimmed(fields.back(), padding).empty()) fields.pop_back();
}

std::optional<double> to_number(std::string_view field) {
  std::string text(io::trimmed(field, padding));
  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Above 255 if the field is not a whole number that a byte holds.
unsigned to_byte(std::string_view field) {
  constexpr unsigned not_a_byte = 256;
  // Nearly every field is a few digits and nothing else.
  unsigned value = 0;
  bool is_plain = !field.empty() && field.size() <= 3;
  for (size_t i = 0; is_plain && i < field.size(); ++i) {
    is_plain = field[i] >= '0' && field[i] <= '9';
    value = value * 10 + (field[i] - '0');
  }
  if (is_plain) return value;
  const double number = to_number(field).value_or(-1);
  return number >= 0 && number < not_a_byte && number == std::floor(number) ? static_cast<unsigned>(number)
                                                                            : not_a_byte;
}

struct Column {
  size_t place;
  bool is_label;
  /// Those in its name, which put the pixels in order: {12} for "pixel12", and {1, 28} for "1x28".
  std::vector<uint64_t> numbers{};

  bool is_unnumbered() const { return numbers.empty(); }
};

/// All but those that number the rows.
std::vector<Column> named_columns(const std::vector<std::string_view>& header) {
  constexpr std::array<std::string_view, 4> index_names = {"", "id", "index", "unnamed: 0"};
  constexpr std::array<std::string_view, 6> label_names = {"label",  "labels", "class",
                                                           "target", "digit",  "y"};
  std::vector<Column> columns;
  for (size_t place = 0; place < header.size(); ++place) {
    const std::string name = io::lower_case(io::trimmed(header[place], padding));
    if (std::ranges::count(index_names, name) != 0) continue;
    Column column = {.place = place, .is_label = std::ranges::count(label_names, name) != 0};
    for (size_t at = 0; (at = name.find_first_of("0123456789", at)) != std::string::npos;)
      at = std::from_chars(&name[at], name.data() + name.size(), column.numbers.emplace_back()).ptr -
           name.data();
    columns.push_back(std::move(column));
  }
  return columns;
}

class Table {
 public:
  explicit Table(const io::InputFile& file) : file_(file), lines_(file) {
    std::iota(pixel_columns_.begin(), pixel_columns_.end(), 1);
  }

  LabelledImages read() {
    while (const std::optional<std::string_view> line = lines_.next()) {
      if (labels_.empty() && lines_.number() > most_title_lines) break;
      if (line->find_first_not_of(filler) == std::string_view::npos) continue;
      if (labels_.empty()) delimiter_ = delimiter_of(*line);
      split(*line, delimiter_, fields_);
      if (!labels_.empty() || is_data()) {
        read_row();
      } else if (fields_.size() >= pixels) {
        read_header();
      }
    }
    if (labels_.empty()) file_.refuse_format("a CSV file with rows of a label and 784 pixels");
    check_label_column();
    const Tensor images = empty({std::ssize(labels_), side, side}, {.dtype = DType::uint8});
    std::memcpy(images.data_ptr(), pixels_.data(), pixels_.size());
    return {images, tensor(labels_)};
  }

 private:
  /// Mostly numbers are enough, so that a faulty first row is refused and not dropped as a title.
  bool is_data() const {
    const size_t numbers =
        std::ranges::count_if(fields_, [](std::string_view field) { return to_number(field).has_value(); });
    const size_t blanks = std::ranges::count(fields_, "");
    if (numbers < 2 || 2 * numbers <= fields_.size() - blanks) return false;
    // pandas numbers the columns that have no names.
    const size_t last = fields_.size() - 2;
    const auto at = [&](size_t column) { return to_number(fields_[column]).value_or(0); };
    return fields_.size() < pixels || at(last) < pixels - 3 || at(last) != at(last - 1) + 1;
  }

  void read_header() {
    std::vector<Column> columns = named_columns(fields_);
    auto label = std::ranges::find_if(columns, &Column::is_label);
    if (label == columns.end() && columns.size() == pixels) refuse_unlabelled();
    if (label == columns.end()) label = std::ranges::find_if(columns, &Column::is_unnumbered);
    if (label == columns.end()) label = columns.begin();
    if (label != columns.end()) {
      label_column_ = label->place;
      columns.erase(label);
    }
    if (columns.size() > pixels) std::erase_if(columns, std::mem_fn(&Column::is_unnumbered));
    if (columns.size() != pixels)
      file_.refuse("line {}: the header names {} pixels, but an image has 784", lines_.number(),
                   columns.size());
    std::ranges::sort(columns, {},
                      [](const Column& column) { return std::tie(column.numbers, column.place); });
    std::ranges::transform(columns, pixel_columns_.begin(), &Column::place);
    least_fields_ = std::max(label_column_, std::ranges::max(pixel_columns_)) + 1;
    most_fields_ = fields_.size();
    has_header_ = true;
  }

  void read_row() {
    if (labels_.empty() && !has_header_ && fields_.size() == pixels) refuse_unlabelled();
    if (fields_.size() < least_fields_ || fields_.size() > most_fields_) {
      file_.refuse("line {}, column {}: the row has {} values, but must have {}, with a label and 784 pixels",
                   lines_.number(), std::min(fields_.size(), most_fields_) + 1, fields_.size(), most_fields_);
    }
    labels_.push_back(value_at(label_column_, 9, "label"));
    std::array<uint8_t, pixels> image{};
    for (size_t i = 0; i < pixels; ++i) image[i] = value_at(pixel_columns_[i], 255, "pixel");
    pixels_.insert(pixels_.end(), image.begin(), image.end());
  }

  /// With the label last and no header to say so, the first pixel, which is black, would pass for it.
  void check_label_column() const {
    if (std::ranges::any_of(labels_, [](uint8_t label) { return label != 0; })) return;
    uint8_t most = 0;
    for (size_t end = pixels; end <= pixels_.size(); end += pixels) most = std::max(most, pixels_[end - 1]);
    if (label_column_ == 0 && most > 0 && most <= 9)
      file_.refuse("its labels seem to be in the last column; add a header that calls that one 'label'");
  }

  uint8_t value_at(size_t column, unsigned most, const char* what) const {
    const unsigned value = to_byte(fields_[column]);
    if (value > most) {
      file_.refuse("line {}, column {}: the {} is {}, but must be a whole number from 0 to {}",
                   lines_.number(), column + 1, what, io::quote(fields_[column]), most);
    }
    return value;
  }

  [[noreturn]] void refuse_unlabelled() const {
    file_.refuse(
        "line {} has 784 pixels and no label, as the test.csv of Kaggle's competition has; hold out a part "
        "of the training rows instead, or use mnist_test.csv",
        lines_.number());
  }

  const io::InputFile& file_;
  Lines lines_;
  char delimiter_ = ',';
  bool has_header_ = false;
  size_t label_column_ = 0;
  std::array<size_t, pixels> pixel_columns_{};
  size_t least_fields_ = pixels + 1;
  size_t most_fields_ = pixels + 1;
  std::vector<std::string_view> fields_;
  std::vector<uint8_t> pixels_;
  std::vector<uint8_t> labels_;
};

}  // namespace

LabelledImages read_mnist_csv(const io::InputFile& file) { return Table(file).read(); }

}  // namespace wick::data
