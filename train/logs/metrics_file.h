// metrics.jsonl: one JSON object for each training step, evaluation and scalar of the program's own.
#pragma once

#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace wick::training {

struct StepRecord {
  int64_t step = 0;
  int64_t epoch = 0;
  double loss = 0;
  double lr = 0;
  /// The time from the start of the run until the device had finished the step.
  double seconds = 0;
  /// The samples of all ranks in this step, which the file does not hold.
  int64_t samples = 0;
};

struct TestRecord {
  int64_t step = 0;
  double loss = 0;
  double accuracy = 0;
  int64_t samples = 0;
  /// The file leaves these two out where they are NaN.
  double balanced_accuracy = NAN;
  double mean_average_precision = NAN;
};

struct ScalarRecord {
  int64_t step = 0;
  std::string tag{};
  double value = 0;
};

struct History {
  std::vector<StepRecord> steps;
  std::vector<TestRecord> tests;
  std::vector<ScalarRecord> scalars;
};

/// JSON has no NaN or infinity, so they are written as null, and read back as NaN.
class MetricsFile {
 public:
  static constexpr std::string_view name = "metrics.jsonl";

  /// Keeps at most so many whole lines of a file that is there.
  MetricsFile(const std::filesystem::path& folder, int64_t kept_lines);
  void add(const StepRecord& record);
  void add(const TestRecord& record);
  void add(const ScalarRecord& record);
  int64_t lines() const { return lines_; }
  /// Throws if anything could not be written.
  void flush();

 private:
  std::filesystem::path path_;
  int64_t lines_ = 0;
  std::ofstream stream_;
};

/// Passes over lines that are not ours, such as one that a kill has cut.
History read_history(const std::filesystem::path& folder);

}  // namespace wick::training
