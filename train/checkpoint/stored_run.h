// What --out holds for --resume to go on from, as far as it is needed before the program makes its model.
#pragma once

#include <filesystem>
#include <optional>

#include "wick/train/checkpoint/run_state.h"

namespace wick::training {

struct StoredRun {
  /// Takes the result of read_stored_run().
  explicit StoredRun(const StateDict& record);

  Settings settings;
  /// Where relative paths in the settings start from; empty if that is not known.
  std::filesystem::path directory;
  int64_t step = 0;
  /// A trial's settings, if the folder is a format 1 search's, which stored none of its own.
  Settings trial_settings;
  /// There is none if the folder is a search's, or has a subfolder for each of several models.
  std::optional<RunState> state;
};

/// The stored run as tensors, which rank 0 can pass on. There are none if `out` has no checkpoint.
StateDict read_stored_run(const std::filesystem::path& out);

}  // namespace wick::training
