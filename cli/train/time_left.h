// Telling early on how long a run will take.
#pragma once

#include <chrono>

#include "wick/train/run.h"

namespace wick::cli {

class TimeLeft {
 public:
  struct Work {
    int64_t last_step = 0;
    /// The first steps, which run the backbone only forward.
    int64_t probe_steps = 0;
    /// The photos that an epoch scores, for each one that it trains on.
    double scored_per_trained = 0;
  };

  TimeLeft(training::Run& run, Work work) : run_(run), work_(work), first_step_(run.step()) {}

  /// Prints the estimate, once enough steps have been timed.
  void after_step();

 private:
  /// That of the steps after `from` up to `to`, in whole training steps.
  double cost(int64_t from, int64_t to) const;

  training::Run& run_;
  Work work_;
  int64_t first_step_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace wick::cli
