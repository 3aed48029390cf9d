// Checkpoints: the states of several objects in one file, with a format version and a checksum.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "wick/tensor/state_dict.h"

namespace wick::training {

/// `{"model", net}`: a name without dots, and anything that has state_dict() and load_state_dict(). It keeps
/// a reference to the object.
struct CheckpointPart {
  template <class Object>
  CheckpointPart(std::string name, Object& object)
      : name(std::move(name)),
        state([&object] { return object.state_dict(); }),
        load([&object](const StateDict& state) { object.load_state_dict(state); }) {}

  std::string name;
  std::function<StateDict()> state;
  std::function<void(const StateDict&)> load;
};

/// An older file at `path` stays whole until the new one is on the disk.
void save_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path);
/// Checks the whole file, and then loads these parts of it in turn. It may hold others too.
void load_checkpoint(const std::vector<CheckpointPart>& parts, const std::filesystem::path& path);

}  // namespace wick::training
