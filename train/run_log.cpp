#include "wick/train/run_log.h"

#include <iostream>

namespace wick::training {

RunLog::RunLog(const std::filesystem::path& folder, const RunState& state, int64_t last_step)
    : metrics_(folder, state.metrics_lines),
      progress_(std::cout, terminal_columns(), state.step, last_step),
      last_step_(last_step),
      first_seconds_(state.seconds) {}

void RunLog::add(const StepRecord& record) {
  metrics_.add(record);
  samples_ += record.samples;
  if (record.step < last_step_ && std::chrono::steady_clock::now() < next_flush_) return;
  flush();
  progress_.update({.step = record.step,
                    .samples = samples_,
                    .seconds = record.seconds - first_seconds_,
                    .loss = record.loss});
}

void RunLog::add(const TestRecord& record) {
  metrics_.add(record);
  flush();
}

void RunLog::flush() {
  next_flush_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  metrics_.flush();
}

}  // namespace wick::training
