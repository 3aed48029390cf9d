// What must hold of a run's model and ranks for its result to be right.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "wick/data/loader.h"
#include "wick/dist/world.h"
#include "wick/nn/module.h"
#include "wick/train/checkpoint/run_state.h"
#include "wick/train/metrics.h"

namespace wick::training {

/// Throws on every rank unless each one takes a share of the data that no other does.
void check_shards(const data::Loader& loader, const dist::World& world);

/// Throws if the evaluation's labels or pixels do not mean what the run's do.
void check_same_meaning(const Evaluation& evaluation, const RunState& run);

/// Every rank makes the same calls, and all throw together. The model must outlive it.
class WeightChecks {
 public:
  WeightChecks(const nn::Module& model, dist::World world);

  /// Compares the ranks' weights until an update has shown that they move together.
  void after_step();
  /// Throws if a weight or a buffer is not finite, or if the ranks' weights differ.
  void before_saving(int64_t step) const;

 private:
  const nn::Module& model_;
  dist::World world_;
  /// Buffers that were not finite from the start, such as a mask of minus infinity.
  std::set<std::string> masks_;
  /// The checksum of this rank's parameters when the run was made.
  int64_t first_checksum_;
  bool has_seen_an_update_ = false;
};

}  // namespace wick::training
