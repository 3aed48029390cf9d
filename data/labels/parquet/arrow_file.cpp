#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include "wick/data/labels/parquet/parquet_file.h"

namespace wick::data {
namespace {

std::string_view text_of(const parquet::ByteArray& value) {
  return {reinterpret_cast<const char*>(value.ptr), value.len};
}
std::string text_of(int64_t value) { return std::to_string(value); }

/// `row` is the last one that has begun.
template <class Type>
void read_values(parquet::ColumnReader& erased, int64_t& row, const ParquetFile::Take& take) {
  constexpr int batch = 64;
  auto& reader = static_cast<parquet::TypedColumnReader<Type>&>(erased);
  const int16_t defined = reader.descr()->max_definition_level();
  // Levels that the column does not have stay 0.
  int16_t definitions[batch] = {};
  int16_t repetitions[batch] = {};
  typename Type::c_type values[batch];
  while (reader.HasNext()) {
    int64_t count = 0;
    const int64_t levels = reader.ReadBatch(batch, definitions, repetitions, values, &count);
    if (levels == 0) throw parquet::ParquetException("a page has no values");
    for (int64_t level = 0, next = 0; level < levels; ++level) {
      if (repetitions[level] == 0) ++row;
      if (definitions[level] == defined && next < count) take(row, text_of(values[next++]));
    }
  }
}

ParquetFile::Kind kind_of(const parquet::ColumnDescriptor& column) {
  using Kind = ParquetFile::Kind;
  const parquet::Type::type type = column.physical_type();
  if (type == parquet::Type::BYTE_ARRAY) return column.logical_type()->is_string() ? Kind::text : Kind::bytes;
  return type == parquet::Type::INT32 || type == parquet::Type::INT64 ? Kind::integer : Kind::other;
}

class ArrowFile final : public ParquetFile {
 public:
  explicit ArrowFile(const char* path) {
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    properties.set_page_checksum_verification(true);
    reader_ = parquet::ParquetFileReader::OpenFile(path, /*memory_map=*/false, properties);
  }

  int64_t rows() const override { return reader_->metadata()->num_rows(); }

  std::vector<Column> columns() const override {
    const parquet::SchemaDescriptor& schema = *reader_->metadata()->schema();
    std::vector<Column> columns;
    for (int i = 0; i < schema.num_columns(); ++i) {
      const parquet::ColumnDescriptor& column = *schema.Column(i);
      columns.push_back(
          {schema.GetColumnRoot(i)->name(), kind_of(column), column.max_repetition_level() > 0});
    }
    return columns;
  }

  std::string metadata(const std::string& key) const override {
    const auto& pairs = reader_->metadata()->key_value_metadata();
    const int place = pairs ? pairs->FindKey(key) : -1;
    return place < 0 ? "" : pairs->value(place);
  }

  void read(int column, const Take& take) const override {
    int64_t row = -1;
    for (int group = 0; group < reader_->metadata()->num_row_groups(); ++group) {
      const std::shared_ptr<parquet::RowGroupReader> rows = reader_->RowGroup(group);
      const std::shared_ptr<parquet::ColumnReader> values = rows->Column(column);
      if (values->type() == parquet::Type::BYTE_ARRAY)
        read_values<parquet::ByteArrayType>(*values, row, take);
      if (values->type() == parquet::Type::INT32) read_values<parquet::Int32Type>(*values, row, take);
      if (values->type() == parquet::Type::INT64) read_values<parquet::Int64Type>(*values, row, take);
    }
    if (row + 1 != rows())
      throw parquet::ParquetException("a column has another number of rows than the file");
  }

 private:
  std::unique_ptr<parquet::ParquetFileReader> reader_;
};

}  // namespace
}  // namespace wick::data

wick::data::ParquetFile* wick_open_parquet(const char* path) { return new wick::data::ArrowFile(path); }
