#include "wick/train/logs/run_log.h"

#include <unistd.h>

#include <cmath>
#include <iostream>

#include "wick/tensor/check.h"
#include "wick/train/out_folder.h"

namespace wick::training {
namespace {

void add_scalars(TensorBoardFile& events, const StepRecord& record, double time) {
  events.add_scalar("train/loss", record.loss, record.step, time);
  events.add_scalar("train/lr", record.lr, record.step, time);
}

void add_scalars(TensorBoardFile& events, const TestRecord& record, double time) {
  events.add_scalar("test/loss", record.loss, record.step, time);
  events.add_scalar("test/accuracy", record.accuracy, record.step, time);
  if (!std::isnan(record.balanced_accuracy))
    events.add_scalar("test/balanced_accuracy", record.balanced_accuracy, record.step, time);
  if (!std::isnan(record.mean_average_precision))
    events.add_scalar("test/mean_average_precision", record.mean_average_precision, record.step, time);
}

void add_scalars(TensorBoardFile& events, const ScalarRecord& record, double time) {
  events.add_scalar(record.tag, record.value, record.step, time);
}

/// Removes what was made from the old metrics.jsonl, and writes the events of what is left of it. The old
/// file goes first, so that a kill never leaves two. The new one has another name, since a TensorBoard that
/// is open reads no file twice.
TensorBoardFile renew_events(const std::filesystem::path& folder, double seconds_so_far) {
  std::vector<std::string> outdated = run_event_files(folder);
  outdated.emplace_back(report_name);
  for (const std::string& name : outdated) {
    std::error_code error;
    std::filesystem::remove(folder / name, error);
    if (error) fail("Run", "cannot remove {}: {}", (folder / name).string(), error.message());
  }

  TensorBoardFile events("Run", folder, run_events_suffix);
  const History history = read_history(folder);
  // The kept steps are dated as if the run had never paused.
  const double start = wall_time() - seconds_so_far;
  double time = start;
  auto test = history.tests.begin();
  auto scalar = history.scalars.begin();
  const auto add_others_before = [&](int64_t step) {
    for (; test != history.tests.end() && test->step < step; ++test) add_scalars(events, *test, time);
    for (; scalar != history.scalars.end() && scalar->step < step; ++scalar)
      add_scalars(events, *scalar, time);
  };
  for (const StepRecord& step : history.steps) {
    add_others_before(step.step);
    time = start + step.seconds;
    add_scalars(events, step, time);
    if (step.step % 1024 == 0) events.write();
  }
  add_others_before(INT64_MAX);
  events.write();
  return events;
}

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

std::string describe_progress(const StepRecord& at, int64_t first_step, int64_t last_step) {
  const double seconds_left =
      at.seconds * static_cast<double>(last_step - at.step) / static_cast<double>(at.step - first_step);
  const double rate = static_cast<double>(at.samples) / at.seconds;
  return fmt::format(
      "step {}/{}  loss {:.4f}  {:.{}f} images/s  {}", at.step, last_step, at.loss, rate, rate < 10 ? 1 : 0,
      at.step == last_step ? "took " + clock_time(at.seconds) : clock_time(seconds_left) + " left");
}

RunLog::RunLog(const std::filesystem::path& folder, const RunState& state, int64_t last_step)
    : metrics_(folder, state.metrics_lines),
      events_(renew_events(folder, state.seconds)),
      progress_(std::cout, io::terminal_columns(STDOUT_FILENO), /*first_line=*/5, /*interval=*/5),
      first_step_(state.step),
      last_step_(last_step),
      first_seconds_(state.seconds) {}

void RunLog::add(const StepRecord& record) {
  metrics_.add(record);
  add_scalars(events_, record, wall_time());
  samples_ += record.samples;
  if (record.step < last_step_ && std::chrono::steady_clock::now() < next_flush_) return;
  flush();
  const StepRecord at{.step = record.step,
                      .loss = record.loss,
                      .seconds = record.seconds - first_seconds_,
                      .samples = samples_};
  progress_.update(describe_progress(at, first_step_, last_step_), at.step, last_step_, at.seconds);
}

void RunLog::add(const TestRecord& record) {
  metrics_.add(record);
  add_scalars(events_, record, wall_time());
  flush();
}

void RunLog::add(const ScalarRecord& record) {
  metrics_.add(record);
  add_scalars(events_, record, wall_time());
}

void RunLog::flush() {
  next_flush_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  metrics_.flush();
  events_.write();
}

}  // namespace wick::training
