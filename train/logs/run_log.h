// What rank 0 writes and prints while a run goes on.
#pragma once

#include <chrono>
#include <filesystem>

#include "wick/train/checkpoint/run_state.h"
#include "wick/train/logs/metrics_file.h"
#include "wick/train/logs/progress.h"
#include "wick/train/logs/tensorboard_file.h"

namespace wick::training {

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
  Progress progress_;
  int64_t last_step_;
  double first_seconds_;
  int64_t samples_ = 0;
  std::chrono::steady_clock::time_point next_flush_{};
};

}  // namespace wick::training
