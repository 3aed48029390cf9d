// Predictions as a CSV file, which a spreadsheet takes for text and Wick for a label file.
#pragma once

#include <span>
#include <string>

#include "wick/base/atomic_file.h"

namespace wick::cli {

struct Guess {
  std::string name;
  int64_t label;
  double probability;
};

/// Nothing is at `path` before commit().
class PredictionsCsv {
 public:
  explicit PredictionsCsv(const std::filesystem::path& path);

  void add(const std::string& image, std::span<const Guess> guesses);
  int64_t rows() const { return rows_; }
  void commit() { file_.commit(); }

 private:
  void write(const std::string& line) { file_.write(line.data(), std::ssize(line)); }

  io::AtomicFile file_;
  int64_t rows_ = 0;
};

}  // namespace wick::cli
