// Ray Tune's rule: which trials copy which, and how their hyperparameters then change. It is a pure function
// of the seed and the round.
#pragma once

#include <span>
#include <vector>

#include "wick/train/population.h"

namespace wick::training {

struct Trial {
  std::vector<double> values{};
  /// The trial whose checkpoint this one took before the round, or -1.
  int64_t source = -1;
  /// NaN for a trial that diverged.
  double score = 0;
  int64_t step = 0;
};

void check(const PopulationOptions& options);
std::vector<Trial> first_trials(const PopulationOptions& options, uint64_t seed);
/// From the best to the worst.
std::vector<int64_t> ranking(std::span<const Trial> trials, Objective objective);
/// The trials as they enter round `round`, from those that ended the one before.
std::vector<Trial> next_trials(std::span<const Trial> trials, const PopulationOptions& options, uint64_t seed,
                               int64_t round);

}  // namespace wick::training
