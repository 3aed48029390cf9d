#include "wick/data/sets/csv.h"

#include <csv.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "wick/base/text.h"
#include "wick/data/sets/gzip_reader.h"
#include "wick/data/sets/recoder.h"

namespace wick::data {
namespace {

constexpr size_t longest_row = 1 << 20;

/// Commas come last, as they may also be decimal points.
char delimiter_of(std::string_view text) {
  for (const char mark : {';', '\t'}) {
    if (2 * std::ranges::count(text, mark) > std::ranges::count(text, ',')) return mark;
  }
  return ',';
}

/// The row that libcsv is reading. The fields point into `text`, which never moves.
struct Row {
  static void add_field(void* field, size_t length, void* self) {
    Row& row = *static_cast<Row*>(self);
    char* const start = row.text.data() + std::exchange(row.used, row.used + length);
    row.fields.emplace_back(start, length);
    // Most fields are too short to repay a call of memcpy.
    for (size_t i = 0; i < length; ++i) start[i] = static_cast<const char*>(field)[i];
  }
  static void end(int /*line_end*/, void* self) { static_cast<Row*>(self)->has_ended = true; }

  std::string text = std::string(longest_row, '\0');
  size_t used = 0;
  std::vector<std::string_view> fields;
  bool has_ended = false;
};

}  // namespace

void read_csv(const io::InputFile& file, const std::function<void(CsvRow row, int64_t line)>& take,
              const CsvOptions& options) {
  GzipReader bytes(file);
  std::string piece;
  bytes.append_to(piece);
  std::optional<Recoder> from_utf16;
  if (piece.starts_with("\xFF\xFE") || piece.starts_with("\xFE\xFF"))
    from_utf16.emplace(file, "UTF-16").recode(piece);
  if (piece.starts_with("\xEF\xBB\xBF")) piece.erase(0, 3);
  const auto next_piece = [&] {
    piece.clear();
    bytes.append_to(piece);
    if (from_utf16) from_utf16->recode(piece);
  };

  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, options.delimiter ? *options.delimiter : delimiter_of(piece));
  Row row;
  size_t row_bytes = 0;
  int64_t rows = 0;
  int64_t quotes = 0;
  int64_t line = 1;
  int64_t row_line = 1;
  bool follows_cr = false;
  // libcsv gets at most a line at a time, so that lines can be counted, and `take` never throws through it.
  const auto feed = [&](std::string_view part) {
    if ((row_bytes += part.size()) > longest_row) {
      file.refuse("line {} {}", row_line,
                  line > row_line ? "has a quote that is never closed" : "is longer than the limit of 1 MiB");
    }
    if (csv_parse(&parser, part.data(), part.size(), Row::add_field, Row::end, &row) != part.size())
      file.refuse("line {}: {}", line, csv_strerror(csv_error(&parser)));
    if (!row.has_ended) quotes += std::ranges::count(part, '"');
    // libcsv would read on past the end of a line such as `"MNIST" in CSV`, as if its quote were open.
    if (!row.has_ended && quotes % 2 == 0 && (part.back() == '\r' || part.back() == '\n')) {
      csv_fini(&parser, Row::add_field, Row::end, &row);
      row.fields.back().remove_suffix(1);
    }
    if (part.back() == '\r' || (part.back() == '\n' && !(follows_cr && part.size() == 1))) ++line;
    follows_cr = part.back() == '\r';
    if (!std::exchange(row.has_ended, false)) return;
    // Some programs end a file with Ctrl-Z.
    while (!row.fields.empty() && io::trimmed(row.fields.back(), " \t\x1a").empty()) row.fields.pop_back();
    if (!row.fields.empty() && rows++ < options.most_rows) take(row.fields, row_line);
    row.fields.clear();
    row.used = row_bytes = 0;
    quotes = 0;
    row_line = line;
  };
  for (; !piece.empty(); next_piece()) {
    for (size_t at = 0, length = 0; at < piece.size(); at += length) {
      length = std::strcspn(&piece[at], "\r\n") + 1;
      feed(std::string_view(piece).substr(at, length));
      if (rows >= options.most_rows) return;
    }
  }
  // A character that the first piece left unfinished is an error too.
  next_piece();
  feed("\n");
  if (row_bytes > 0) file.refuse("line {} has a quote that is never closed", row_line);
}

}  // namespace wick::data
