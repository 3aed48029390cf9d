// Population-based training (Jaderberg and others, 2017) of any program with a Run, by Ray Tune's rule.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "wick/train/flags.h"

namespace wick::training {

struct Range {
  double low = 0;
  double high = 1;
  /// Whether draws are uniform in the logarithm.
  bool log = false;
  /// Whether the flag takes whole numbers.
  bool integer = false;
};

struct Hyperparameter {
  /// A flag such as "--lr".
  std::string flag{};
  /// The values to start from. Without any, each trial draws its own from `range`.
  std::vector<double> grid{};
  /// What a mutation may draw from. Without it the value is copied, but never mutated.
  std::optional<Range> range{};
};

enum class Objective : uint8_t {
  training_loss,  ///< The mean so far in the epoch, within the last interval.
  test_loss,
  test_accuracy,
};

struct PopulationOptions {
  std::vector<Hyperparameter> hyperparameters{};
  /// Steps between two comparisons.
  int64_t interval = 100;
  /// Trials for each combination of the grids.
  int64_t samples = 1;
  Objective objective = Objective::training_loss;
  int64_t ranks_per_trial = 1;
  /// The share of the trials that is replaced each time, rounded up. With 0 they are left alone.
  double quantile_fraction = 0.25;
  double resample_probability = 0.25;
  /// How often a trial may crash within one interval before the search gives up.
  int64_t max_failures = 3;
};

struct BestTrial {
  int64_t trial = 0;
  double score = 0;
  /// Their last values, in the order of the options.
  std::vector<double> hyperparameters{};
};

/// Runs `command` for each trial and interval, adding --out, --resume, --steps and the hyperparameters. Of
/// `flags` it takes the folder, the seed, the device, --steps, --resume and --overwrite. The folder gets one
/// for each trial, trials.csv, and the best trial's results.
BestTrial train_population(const Flags& flags, const std::vector<std::string>& command,
                           const PopulationOptions& options);

}  // namespace wick::training
