// The report of `wick check`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace wick::cli {

class Findings {
 public:
  /// Prints something that would stop a training run, or falsify its score.
  void problem(const std::string& text);
  int64_t problems() const { return problems_; }

 private:
  int64_t problems_ = 0;
};

struct SplitCounts {
  std::string name;
  std::map<std::string, int64_t> images_of_class{};
  int64_t images = 0;
};

/// A column for each split, and a row for each class and for the totals.
void print_counts(const std::vector<SplitCounts>& splits, const std::vector<std::string>& classes);

}  // namespace wick::cli
