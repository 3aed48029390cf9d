// What Wick asks of Arrow. It lies in a module of its own, so that only programs that meet Parquet load
// Arrow.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace wick::data {

/// Each function throws a std::exception if the file is damaged.
class ParquetFile {
 public:
  enum class Kind : uint8_t { bytes, text, integer, other };
  struct Column {
    /// The outermost name, such as "image" for "image.bytes".
    std::string name;
    Kind kind;
    /// Whether a row can have several values.
    bool is_list;
  };
  using Take = std::function<void(int64_t row, std::string_view value)>;

  virtual ~ParquetFile() = default;

  virtual int64_t rows() const = 0;
  virtual std::vector<Column> columns() const = 0;
  /// It is empty if there is no such key.
  virtual std::string metadata(const std::string& key) const = 0;
  /// Calls `take` with each value that is not null, in order, and integers as text. It holds one page at a
  /// time.
  virtual void read(int column, const Take& take) const = 0;
};

}  // namespace wick::data

/// The caller owns the result.
extern "C" [[gnu::visibility("default")]] wick::data::ParquetFile* wick_open_parquet(const char* path);
