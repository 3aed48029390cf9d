// ExitStatus a run whose score has stopped improving.
#pragma once

#include "wick/tensor/state_dict.h"

namespace wick::training {

struct EarlyStoppingOptions {
  /// By how much a score must beat the best to count as better.
  double min_delta = 0;
};

/// `if (stopping.step(evaluation.accuracy)) run.stop();` Add it to RunOptions::also_save.
class EarlyStopping {
 public:
  explicit EarlyStopping(int64_t patience, const EarlyStoppingOptions& options = {});

  /// Higher is better, so negate a loss. Returns whether `patience` scores in a row have been no better.
  [[nodiscard]] bool step(double score);

  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  int64_t patience_;
  double min_delta_;
  double best_;
  int64_t misses_ = 0;
};

}  // namespace wick::training
