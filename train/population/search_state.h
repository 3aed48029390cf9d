// Every round of a search so far: what its checkpoint and its table hold.
#pragma once

#include <filesystem>

#include "wick/train/checkpoint/run_state.h"
#include "wick/train/population/exploit_explore.h"

namespace wick::training {

struct SearchState {
  /// What must not change when a search resumes.
  std::string definition;
  /// The last is under way, and has no scores yet.
  std::vector<std::vector<Trial>> rounds;
  /// Whether the last round's trials have yet to get the files of their sources.
  bool must_copy = false;
  /// The search's own flags, and the working directory.
  Settings settings;
  std::string directory;
  /// What follows the program's name in the trials' command. Empty after loading format 1.
  std::vector<std::string> arguments;

  StateDict state_dict() const;
  /// Refuses another search's.
  void load_state_dict(const StateDict& state);
};

/// A row for each trial in each round.
void write_table(const SearchState& record, const PopulationOptions& options,
                 const std::filesystem::path& path);

}  // namespace wick::training
