// What rank 0 writes and prints while a run goes on.
#pragma once

#include <chrono>
#include <filesystem>

#include "wick/base/progress_bar.h"
#include "wick/train/checkpoint/run_state.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/tensorboard_file.h"

namespace wick::training {

/// The text beside the bar. The record's samples and seconds are those since `first_step`, where this process
/// began.
std::string describe_progress(const StepRecord& at, int64_t first_step, int64_t last_step);

class RunLog {
 public:
  /// The logs go on from `state`, and lose what came after it. The run is expected to end at `last_step`.
  RunLog(const std::filesystem::path& folder, const RunState& state, int64_t last_step);

  /// The files and the bar catch up a few times a second.
  void add(const StepRecord& record);
  void add(const TestRecord& record);
  void add(const ScalarRecord& record);
  void print(const std::string& line) { progress_.print(line); }
  void flush();
  int64_t metrics_lines() const { return metrics_.lines(); }

 private:
  MetricsFile metrics_;
  TensorBoardFile events_;
  io::ProgressBar progress_;
  int64_t first_step_;
  int64_t last_step_;
  double first_seconds_;
  int64_t samples_ = 0;
  std::chrono::steady_clock::time_point next_flush_{};
};

}  // namespace wick::training
