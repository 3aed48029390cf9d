// Telling early on how long a run will take.
#pragma once

#include <chrono>

#include "wick/train/run.h"

namespace wick::cli {

class TimeLeft {
 public:
  /// `scoring` is the cost of all evaluations, counted in steps.
  TimeLeft(training::Run& run, int64_t last_step, double scoring)
      : run_(run), first_step_(run.step()), last_step_(last_step), scoring_(scoring) {}

  /// Prints the estimate, once enough steps have been timed.
  void after_step();

 private:
  training::Run& run_;
  int64_t first_step_;
  int64_t last_step_;
  double scoring_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace wick::cli
