// Which photos a model has trained on, so that it is never scored on them.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "wick/train/checkpoint/stored_run.h"

namespace wick::training {

/// The record of the run that made the weights which `run` serves. Weights do not name their data, so this is
/// null unless their own checkpoint lies beside them.
std::shared_ptr<const StoredRun> record_of_weights(const std::filesystem::path& run);

/// The checksums of a run's files, sorted.
struct Sides {
  explicit Sides(const DatasetFingerprint& samples);

  std::vector<int64_t> trained;
  std::vector<int64_t> held_out;
};

/// For each image of these sets, counted through all of them, the first one whose file has the same bytes.
std::vector<int64_t> first_copies(const std::vector<const data::ImageDataset*>& sets);

}  // namespace wick::training
